#include "interpose/sources/torch/safe_points.h"

#include "base/scope.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/helper.h"
#include "interpose/sources/torch/holders/schedule.h"
#include "interpose/sources/torch/labels/gradients.h"
#include "interpose/sources/torch/labels/objects.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/modules.h"
#include "interpose/sources/torch/notebook.h"
#include "interpose/sources/torch/script_error.h"
#include "interpose/sources/torch/walk_budget.h"

#include <stdatomic.h>
#include <unistd.h>

/* What the pending call on Python's main thread is to do: a bit for each mt_walk_reason, the first two of
 * these, and from the third on a bit for each mt_occasion of a search. */
enum {
    PENDING_MODULE_MODE = 1 << MT_WALK_REASONS,
    PENDING_CELLS = PENDING_MODULE_MODE << 1,
    PENDING_SEARCH = PENDING_CELLS << 1
};

/* Each kind of occasion gets a walk the first few times, and then when its count is a power of two. */
enum { EARLY_VISITS = 3, EARLY_SURPRISES = 16 };

enum { IDLE_MS = 200, LONGEST_WAIT_MS = 2000 };

/* Smaller growth in setup is not worth a walk. */
#define LEAST_SETUP_GROWTH (UINT64_C(128) << 20)

static _Atomic unsigned pending_work;
static _Atomic uint64_t failures, new_modules;
MT_QUICK_DATA static _Atomic bool is_past_setup, is_attached, has_stepped, has_moved;
static _Atomic uint64_t allocated[MT_MAX_DEVICES], next_setup_walk[MT_MAX_DEVICES];

/* Each thread counts its own visits, since it may train a model of its own. */
static _Atomic uint64_t fresh_starts;
static MT_THREAD_LOCAL struct { uint64_t since_start, at[MT_SAFE_POINTS]; } visits;

static bool is_due(uint64_t count, uint64_t early) {
    return count <= early || (count & (count - 1)) == 0;
}

static void start_afresh(void) {
    fresh_starts++;
}

static uint64_t count_visit(mt_safe_point point) {
    if (visits.since_start != fresh_starts)
        visits = (__typeof__(visits)){.since_start = fresh_starts};
    return ++visits.at[point];
}

static void renew_budgets(void) {
    start_afresh();
    mt_renew_walk_budget();
    mt_renew_search_schedule();
    failures = new_modules = 0;
}

/* Makes the following steps get as many walks as a job's first steps do. */
static void on_attach(void) {
    renew_budgets();
    is_past_setup = is_attached = true;
}
MT_LISTEN(attach_prepares, on_attach);

/* A busy job may leave the sampler no quiet moment of its own. */
static void take_samples(void) {
    MT_GUARD(guard);
    if (guard.entered)
        MT_NOTIFY(wants_gpu_samples);
}

static void walk(void) {
    mt_pay_for_walk(mt_run_helper());
}

static mt_levels levels(void) {
    mt_levels now = {.on_host = allocated[MT_HOST_DEVICE]};
    for (int device = 0; device < MT_HOST_DEVICE; device++)
        now.on_gpus += atomic_load_explicit(&allocated[device], memory_order_relaxed);
    return now;
}

static void search(mt_occasion occasion) {
    mt_levels before = levels();
    mt_search_request request = {0};
    if (mt_plan_search(occasion, before, &request))
        mt_account_for_search(before, mt_run_search(request));
}

static void record_module_mode(void) {
    PyObject *module = mt_python_local(mt_find_python_frame(mt_is_module_call), 0);
    bool is_eval = mt_attribute(module, MT_KEY("training")) == mt_python()->false_value;
    MT_GUARD(guard);
    if (guard.entered && is_eval)
        mt_emit_mark(MT_MARK_EVAL_MODE);
}

/* Python calls this on its main thread, between two instructions. */
static int run_pending_call(void *unused) {
    (void)unused;
    unsigned work = atomic_exchange(&pending_work, 0);
    if (work & PENDING_MODULE_MODE && mt_is_recording())
        record_module_mode();
    if (work & PENDING_CELLS)
        mt_name_new_cells();
    bool can_afford = false;
    for (mt_walk_reason reason = 0; reason < MT_WALK_REASONS; reason++)
        can_afford |= work & 1U << reason && mt_can_afford_walk(reason);
    if (can_afford)
        walk();
    if (work >= PENDING_SEARCH && mt_is_recording()) /* One search serves all, for the gravest reason. */
        search((mt_occasion)(31 - __builtin_clz(work / PENDING_SEARCH)));
    return 0;
}

__attribute__((noinline)) static void add_pending_call(unsigned what) {
    MT_KEEP_ERRNO;
    const mt_python_api *python = mt_python();
    if (python && !mt_is_worker() && python->Py_IsInitialized() &&
        atomic_fetch_or(&pending_work, what) == 0 && python->Py_AddPendingCall(run_pending_call, NULL) != 0)
        pending_work = 0;
}

/* The first walk also installs the callback that tells us of the interpreter's exit. */
void mt_on_first_allocation(void) {
    if (!is_attached)
        add_pending_call(1U << MT_WALK_AGAIN);
}

/* What ran on the CPU before was part of setup. */
void mt_on_first_gpu_allocation(void) {
    if (is_attached)
        return;
    is_past_setup = has_stepped = false;
    renew_budgets();
    mt_end_module_call();
    add_pending_call(1U << MT_WALK_AGAIN);
}

/* Waits briefly for a first walk, or makes one if the job is idle. */
static void before_detach(void) {
    for (int waited = 0, idle = 0; mt_is_torch_on_gpu() && mt_awaits_whole_walk() && waited < LONGEST_WAIT_MS;
         waited++) {
        idle = atomic_exchange(&has_moved, false) ? 0 : idle + 1;
        if (idle == IDLE_MS) {
            mt_walk_from_outside();
            return;
        }
        usleep(1000);
    }
}
MT_LISTEN(attach_ends, before_detach);

MT_QUICK void mt_on_allocated_total(unsigned device, uint64_t bytes) {
    atomic_store_explicit(&allocated[device], bytes, memory_order_relaxed);
    atomic_store_explicit(&has_moved, true, memory_order_relaxed);
    bool is_models = (device == MT_HOST_DEVICE) != mt_is_torch_on_gpu();
    if (is_past_setup && is_models && !mt_is_any_backward_running() && mt_is_near_peak(bytes))
        add_pending_call(PENDING_SEARCH << MT_AT_HIGH_WATER);
    if (is_past_setup || bytes < next_setup_walk[device] + LEAST_SETUP_GROWTH)
        return;
    next_setup_walk[device] = bytes + bytes / 10;
    add_pending_call(1U << MT_WALK_AGAIN);
}
MT_LISTEN(tensor_total, mt_on_allocated_total);

void mt_on_new_cell(void) {
    mt_has_met_cell = false;
    add_pending_call(PENDING_CELLS);
}

void mt_on_module_call(bool is_new_module, bool grad_enabled) {
    bool is_first = !atomic_exchange(&is_past_setup, true);
    if (is_first || (is_new_module && is_due(++new_modules, EARLY_SURPRISES))) {
        start_afresh();
        add_pending_call(1U << MT_WALK_FOR_WEIGHTS);
    }
    if (grad_enabled)
        mt_note_training_thread();
    else
        add_pending_call(PENDING_MODULE_MODE);
    if (mt_is_search_due(MT_AT_CALL, levels()))
        add_pending_call(PENDING_SEARCH << MT_AT_CALL);
}

static void on_out_of_memory(bool is_of_tensor) {
    if (is_of_tensor && is_due(++failures, EARLY_SURPRISES)) {
        start_afresh();
        add_pending_call(1U << MT_WALK_FOR_OOM | PENDING_SEARCH << MT_AT_FAILURE);
    }
}
MT_LISTEN(out_of_memory, on_out_of_memory);

/* If a step leaves more memory than any before, it may be new state: unfrozen layers, or an averaged copy. */
static bool has_grown_since_last_step(void) {
    static _Atomic uint64_t highest, growths;
    uint64_t total = mt_is_torch_on_gpu() ? levels().on_gpus : levels().on_host, before = highest;
    if (total <= before + before / 50)
        return false;
    highest = total;
    return before > 0 && is_due(++growths, EARLY_SURPRISES);
}

/* If threads take turns at backward, no two steps look alike, so labels do not carry over between them. */
static bool do_threads_take_turns(void) {
    static _Atomic uint32_t latest;
    static _Atomic bool have_taken_turns;
    static MT_THREAD_LOCAL bool has_been_here;
    if (atomic_exchange(&latest, mt_thread_number()) != mt_thread_number() && has_been_here)
        have_taken_turns = true;
    has_been_here = true;
    return have_taken_turns;
}

static mt_walk_reason reason_for(mt_safe_point point, uint64_t visit) {
    if (visit > 1 || point == MT_BEFORE_BACKWARD || point == MT_BEFORE_OPTIMIZER)
        return MT_WALK_AGAIN;
    return point == MT_AFTER_BACKWARD ? MT_WALK_FOR_GRADIENTS : MT_WALK_FOR_STATE;
}

static void walk_if_due(mt_safe_point point) {
    is_past_setup = true;
    if (point == MT_AFTER_OPTIMIZER)
        has_stepped = true;
    if (point == MT_AFTER_OPTIMIZER || (point == MT_AFTER_BACKWARD && !has_stepped))
        MT_NOTIFY(step_ends);
    if (point == MT_AFTER_OPTIMIZER && has_grown_since_last_step())
        start_afresh();
    /* Once steps repeat, the walk after a phase sees all that the one before it would. */
    bool is_after = point == MT_AFTER_BACKWARD || point == MT_AFTER_OPTIMIZER;
    uint64_t visit = count_visit(point);
    bool is_usual = is_due(visit, EARLY_VISITS) && (is_after || visit <= EARLY_VISITS);
    bool is_wanted = (point == MT_AFTER_BACKWARD && do_threads_take_turns()) || is_usual;
    if (!is_wanted || !mt_can_afford_walk(reason_for(point, visit)))
        return;
    if (is_usual)
        take_samples();
    walk();
}

void mt_at_safe_point(mt_safe_point point) {
    if (!mt_is_torch_connected() || !mt_is_recording() || mt_is_worker())
        return;
    walk_if_due(point);
    if (point == MT_BEFORE_BACKWARD)
        mt_note_training_thread();
    mt_occasion occasion = point == MT_BEFORE_BACKWARD ? MT_AT_BACKWARD : MT_AT_UPDATE;
    if ((point == MT_BEFORE_BACKWARD || point == MT_AFTER_OPTIMIZER) && mt_is_search_due(occasion, levels()))
        search(occasion);
}

static void on_block_begun(void) {
    renew_budgets();
    mt_end_module_call();
    walk();
}
MT_LISTEN(block_begins, on_block_begun);

static void look_at_the_end(void) {
    take_samples();
    walk();
    search(MT_AT_EXIT);
}

/* For a block of the Python API, on its thread. The first is only for one that is a part of a longer trace.
 */
static void on_block_ended(void) {
    mt_end_module_call();
    look_at_the_end();
}
MT_LISTEN(block_ends, on_block_ended);

void mt_at_interpreter_exit(void) {
    mt_python_is_exiting();
    look_at_the_end();
    bool may_be_by_oom = mt_is_recording() && mt_may_have_died_of_oom();
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    mt_emit_mark(MT_MARK_SHUTDOWN);
    MT_NOTIFY(script_ends, may_be_by_oom);
}
