#include "interpose/sources/torch/prediction.h"

#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/context.h"
#include "interpose/sources/torch/modules.h"
#include "interpose/stack/checking.h"

#include <pthread.h>

/* A step with more blocks than the tape is predicted from layer to layer. A thread that makes few blocks, as
 * DataParallel's do, gets no tape. */
enum { TAPE_LENGTH = 1 << 14, BLOCKS_BEFORE_TAPE = 64 };

/* How much to fetch ahead: in bytes, and in entries of the tape. */
enum { USUAL_FINGERPRINT = 512, USUAL_PYTHON_STACK = 192, ENTRIES_AHEAD = 8 };

/* All that decides a context. It is the key of an entry in `sites`, whose id is its last place on the tape.
 */
typedef struct mt_site {
    mt_torch_state state;
    const mt_fingerprint *native;
    const mt_cached *python;
    const PyObject *modules[2]; /* the innermost and the outermost */
    const void *module_types[2];
    mt_call_place call;
    uint32_t context;
} site;

typedef struct {
    const site *site;
    const mt_cached *shape;
} tape_entry;

/* Places only rise, and wrap around the tape. `next` is the one that is expected, or `end` if none is. */
static MT_THREAD_LOCAL struct {
    tape_entry *entries;
    uint32_t next, end;
    uint64_t validity;
} tape;

static MT_THREAD_LOCAL mt_cache sites;
static pthread_key_t tape_key;

/* A site points into the thread's caches, and compares addresses of code and modules. */
static uint64_t validity(void) {
    return mt_address_reuses + mt_this_thread.caches_cleared;
}

static bool is_at_python_site(const site *known) {
    PyObject *modules[2];
    if (!mt_is_at_python_stack(known->python, known->state.outer_frames, modules))
        return false;
    for (int i = 0; i < 2; i++)
        if (modules[i] != known->modules[i] ||
            (modules[i] && mt_type_of(modules[i]) != known->module_types[i]))
            return false;
    return true;
}

MT_QUICK bool mt_predict_block(const void *frame, unsigned device, mt_prediction *prediction) {
    if (tape.next == tape.end || tape.validity != validity())
        return false;
    const tape_entry *expected = &tape.entries[tape.next % TAPE_LENGTH];
    const site *known = expected->site;
    if (!known || !mt_is_at_native_stack(known->native, frame))
        return false;
    /* The native stack shows whether a backward pass is running, and whether that has called Python. */
    bool is_in_backward = known->state.flags & MT_CONTEXT_IN_BACKWARD;
    mt_torch_state state = mt_torch_state_for(device, is_in_backward);
    *prediction = (mt_prediction){known, expected->shape, known->context};
    return memcmp(&state, &known->state, sizeof state) == 0 &&
           ((is_in_backward && !known->python) || is_at_python_site(known)) &&
           (is_in_backward || mt_is_within_module_call(&known->call)) &&
           mt_find_current_shape(&prediction->shape);
}

static uint32_t *last_place_of(const site *known) {
    return &mt_value_of_key(known)->id;
}

MT_QUICK void mt_accept_prediction(const mt_prediction *prediction) {
    *last_place_of(prediction->site) = tape.end;
    tape.entries[tape.end++ % TAPE_LENGTH] = (tape_entry){prediction->site, prediction->shape};
    /* The next site was asked for a block ago, so it can be read without a wait. */
    const site *next = ++tape.next == tape.end ? NULL : tape.entries[tape.next % TAPE_LENGTH].site;
    if (next) {
        mt_prefetch(next->native, USUAL_FINGERPRINT);
        mt_prefetch(next->python, USUAL_PYTHON_STACK);
    }
    mt_prefetch((const char *)tape.entries[(tape.next + 1) % TAPE_LENGTH].site - sizeof(mt_cached),
                sizeof(site) + MT_CACHE_LINE);
    __builtin_prefetch(&tape.entries[(tape.next + ENTRIES_AHEAD) % TAPE_LENGTH]);
    __builtin_prefetch(&tape.entries[(tape.end + ENTRIES_AHEAD) % TAPE_LENGTH], 1);
}

static void free_tape(void *entries) {
    free(entries);
    tape = (__typeof__(tape)){0};
}

static void make_key(void) {
    pthread_key_create(&tape_key, free_tape);
}

static bool has_tape(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (tape.entries)
        return true;
    tape.next = ++tape.end;
    if (tape.end < BLOCKS_BEFORE_TAPE)
        return false;
    pthread_once(&once, make_key);
    tape.entries = calloc(TAPE_LENGTH, sizeof *tape.entries);
    pthread_setspecific(tape_key, tape.entries);
    return tape.entries != NULL;
}

static void describe_site(const mt_capture *capture, uint32_t context, site *described) {
    memset(described, 0, sizeof *described); /* It is compared as bytes. */
    described->state =
        (mt_torch_state){(uint32_t)capture->context.backward_caller, (uint16_t)capture->outer_frames,
                         (uint8_t)capture->context.device, (uint8_t)capture->context.flags};
    described->native = capture->fingerprint;
    described->python = capture->python.known;
    const mt_live_frame *frames[] = {capture->python.innermost_marked, capture->python.outermost_marked};
    for (int i = 0; i < 2; i++) {
        described->modules[i] = mt_python_local(frames[i], 0);
        described->module_types[i] = described->modules[i] ? mt_type_of(described->modules[i]) : NULL;
    }
    described->call = mt_call_place_of(&capture->context, &capture->python);
    described->context = context;
}

static void learn(const mt_capture *capture, uint32_t context, const mt_cached *shape) {
    const mt_cached *seen = NULL, *kept = NULL;
    if (capture->fingerprint && (capture->python.known || !capture->python.id) && context) {
        site described;
        describe_site(capture, context, &described);
        seen = mt_cache_find(&sites, &described, sizeof described);
        kept = seen ? seen : mt_cache_remember(&sites, &described, sizeof described, (mt_cached){0});
    }
    const site *known = kept ? mt_key_of(kept) : NULL;
    /* One odd block, or one that only began a call, need not end the match. */
    bool goes_on = tape.next != tape.end && (!seen || tape.entries[tape.next % TAPE_LENGTH].site == known);
    tape.next = (goes_on ? tape.next : seen ? seen->id : tape.end) + 1;
    if (known)
        *last_place_of(known) = tape.end;
    tape.entries[tape.end++ % TAPE_LENGTH] = (tape_entry){known, shape};
}

static void start_again(void) {
    mt_cache_clear(&sites);
    tape.next = tape.end;
    tape.validity = validity();
}

void mt_capture_block(const void *frame, unsigned device, uint64_t *context, uint64_t *shape) {
    mt_prediction guess;
    bool is_checked = mt_checks_stacks && mt_predict_block(frame, device, &guess);
    uint64_t guessed_shape = is_checked && guess.shape ? guess.shape->id : 0, before = validity();
    mt_capture capture = {MT_ASKED_OF_ALLOCATOR, .frame = frame, .context.device = device};
    *context = mt_complete_capture(&capture);
    *shape = mt_current_shape();
    if (is_checked)
        mt_count_check(MT_BY_PREDICTION, guess.context == *context && guessed_shape == *shape);
    if (!has_tape())
        return;
    const mt_cached *known_shape = NULL;
    mt_find_current_shape(&known_shape);
    if (before == tape.validity && before == validity())
        learn(&capture, (uint32_t)*context, known_shape);
    if (tape.validity != validity())
        start_again();
}

static void reset_in_child(void) {
    tape.next = tape.end;
}
MT_LISTEN(forked, reset_in_child);
