#include "interpose/sources/torch/helper.h"

#include "base/scope.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/own_threads.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/backward.h"
#include "interpose/sources/torch/holders/schedule.h"
#include "interpose/sources/torch/labels/labeller.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/modules.h"
#include "interpose/sources/torch/notebook.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <time.h>

/* Only a deadlock takes this long: another thread keeping the GIL while it waits for the caller. */
enum { TIMEOUT_SECONDS = 60, OUTSIDE_TIMEOUT_SECONDS = 5 };

typedef struct {
    mt_caller caller;
    PyObject *step_arguments; /* of the optimizer's step that the caller is in */
    bool restates;
    const mt_search_request *search; /* in place of a walk */
    mt_search_result *found;
} task;

/* A thread that got the GIL too late finds no request, or takes that of a later caller. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t answered;
    enum { NONE, WAITING, TAKEN, ANSWERED } stage;
    task asked;
    size_t objects_read;
} request = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, .stage = NONE};

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static _Atomic bool has_failed, has_walked;

static void give_up(const char *cause) {
    if (!atomic_exchange(&has_failed, true))
        mt_say("tensors can no longer be labelled (%s), so some roles will be missing. The job goes on.",
               cause);
}

static bool take_request(void) {
    MT_LOCK(&request.lock);
    bool is_waiting = request.stage == WAITING;
    if (is_waiting)
        request.stage = TAKEN;
    return is_waiting;
}

static void answer(void) {
    if (request.asked.search) {
        if (mt_is_labeller_ready())
            *request.asked.found = mt_search_for_holders(request.asked.search, &request.asked.caller);
        return;
    }
    mt_items arguments = {.container = request.asked.step_arguments};
    request.asked.caller.optimizer = mt_next_item(&arguments) ? arguments.value : NULL;
    mt_labelling result = mt_label_everything(&request.asked.caller, request.asked.restates);
    if (result.failure)
        give_up(result.failure);
    request.objects_read = result.objects_read;
}

static void *serve(void *unused) {
    const mt_python_api *python = mt_python();
    int gil = python->PyGILState_Ensure();
    bool is_wanted = take_request();
    if (is_wanted)
        answer();
    python->PyGILState_Release(gil);
    MT_LOCK(&request.lock);
    if (is_wanted)
        request.stage = ANSWERED;
    pthread_cond_signal(&request.answered);
    return unused;
}

/* False if the deadline passed. A request that was taken is always waited for: it borrows the caller's
 * objects. */
static bool serve_until(const struct timespec *deadline, const task *asked) {
    pthread_t thread;
    pthread_mutex_lock(&request.lock);
    request.asked = *asked;
    request.objects_read = 0;
    request.stage = mt_start_thread(&thread, serve) ? WAITING : NONE;
    bool has_started = request.stage == WAITING;
    while (request.stage == WAITING &&
           pthread_cond_timedwait(&request.answered, &request.lock, deadline) == 0)
        continue;
    while (request.stage == TAKEN)
        pthread_cond_wait(&request.answered, &request.lock);
    bool is_late = request.stage == WAITING;
    request.stage = NONE;
    pthread_mutex_unlock(&request.lock);
    if (!has_started)
        give_up("no thread could be started");
    else if (is_late || pthread_timedjoin_np(thread, NULL, deadline) != 0)
        pthread_detach(thread);
    return !is_late;
}

static const mt_python_api *usable_python(void) {
    const mt_python_api *python = mt_is_recording() && !has_failed && !mt_is_worker() ? mt_python() : NULL;
    return python && python->Py_IsInitialized() ? python : NULL;
}

/* Once the interpreter is exiting, only its own thread has frames, and it must not end while a walk is under
 * way. So that thread takes the last turn. */
static size_t take_turn(const task *asked, time_t timeout, bool is_last) {
    const struct timespec deadline = {.tv_sec = time(NULL) + timeout};
    if (pthread_mutex_timedlock(&turn, &deadline) != 0)
        return 0;
    size_t objects_read = 0;
    if (usable_python() && (is_last || !mt_is_python_exiting())) {
        if (!serve_until(&deadline, asked) && asked->caller.thread)
            give_up("the interpreter did not answer");
        objects_read = request.objects_read;
    }
    if (!asked->search)
        has_walked = !asked->restates;
    pthread_mutex_unlock(&turn);
    return objects_read;
}

/* The wrapper's first local is the step's arguments, which begin with the optimizer. */
static bool is_optimizer_step(const char *file, const char *function) {
    return strcmp(function, "wrapper") == 0 && mt_is_torch_file(file, "/optim/optimizer.py");
}

/* Its first local is the tensors that it differentiates. */
static bool is_backward_call(const char *file, const char *function) {
    return (strcmp(function, "backward") == 0 || strcmp(function, "grad") == 0) &&
           mt_is_torch_file(file, "/autograd/__init__.py");
}

static size_t wait_for(task asked) {
    const mt_python_api *python = mt_python();
    MT_KEEP_ERRNO;
    const mt_live_frame *call = mt_find_python_frame(mt_is_module_call);
    asked.caller = (mt_caller){mt_thread_number(),
                               mt_current_backward().is_running,
                               mt_python_local(call, 0),
                               mt_python_local(call, 1),
                               .keywords = mt_python_local(call, 2),
                               .is_near_backward = mt_find_python_frame(is_backward_call) != NULL};
    bool is_last = mt_is_exiting_thread();
    void *released_thread = mt_holds_gil() ? python->PyEval_SaveThread() : NULL;
    size_t objects_read = take_turn(&asked, TIMEOUT_SECONDS, is_last);
    if (released_thread)
        python->PyEval_RestoreThread(released_thread);
    return objects_read;
}

size_t mt_run_helper(void) {
    return usable_python() ? wait_for((task){.step_arguments =
                                                 mt_python_local(mt_find_python_frame(is_optimizer_step), 0)})
                           : 0;
}

mt_search_result mt_run_search(mt_search_request search) {
    mt_search_result found = {0};
    search.thread = usable_python() ? mt_python()->PyGILState_GetThisThreadState() : NULL;
    if (!search.thread)
        return found;
    if (search.is_before_backward)
        search.gradients = mt_python_local(mt_find_python_frame(is_backward_call), 0);
    search.is_before_backward = search.gradients != NULL;
    wait_for((task){.search = &search, .found = &found});
    return found;
}

/* It labels all but gradients too. */
static bool restate_from_outside(void) {
    if (!mt_is_torch_loaded())
        return false;
    take_turn(&(task){.restates = true}, OUTSIDE_TIMEOUT_SECONDS, false);
    return true;
}
MT_LISTEN(lists_older_memory, restate_from_outside);

void mt_walk_from_outside(void) {
    take_turn(&(task){.restates = false}, OUTSIDE_TIMEOUT_SECONDS, false);
}

bool mt_awaits_whole_walk(void) {
    return !has_walked && usable_python();
}

static void reset_in_child(void) {
    turn = request.lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    request.answered = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    request.stage = NONE;
}
MT_LISTEN(forked, reset_in_child);
