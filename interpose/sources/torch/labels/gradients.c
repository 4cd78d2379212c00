#include "interpose/sources/torch/labels/gradients.h"

#include "base/clock.h"
#include "base/scope.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/stack/python.h"

#include <unistd.h>

/* Far longer than a thread that has freed a gradient waits to get the GIL back. */
enum { SETTLING_MICROSECONDS = 200000 };

/* For Tensor.grad, and its alias Tensor._grad. Each has PyTorch's own definition as its closure. */
static PyGetSetDef setters[2];
static size_t setter_count;

/* Counts by a hash of the tensor's address, under the GIL. A collision only leaves one gradient unread. */
static uint32_t threads_setting[1024];

static uint64_t settled_at;

MT_QUICK_DATA static _Atomic int passes;
static _Atomic bool is_held_back;

static uint32_t *counter_of(const PyObject *tensor) {
    return &threads_setting[((uintptr_t)tensor * UINT64_C(0x9e3779b97f4a7c15)) >> 54];
}

static PyObject *get(PyObject *tensor, void *closure) {
    const PyGetSetDef *real = closure;
    return real->get(tensor, real->closure);
}

static int set(PyObject *tensor, PyObject *value, void *closure) {
    const PyGetSetDef *real = closure;
    ++*counter_of(tensor);
    int result = real->set(tensor, value, real->closure);
    --*counter_of(tensor);
    return result;
}

bool mt_watch_gradient_setter(PyObject *descriptor) {
    const PyGetSetDef *real = mt_getter_of(descriptor);
    if (!real || !real->set || setter_count == sizeof setters / sizeof *setters)
        return false;
    setters[setter_count] = (PyGetSetDef){real->name, get, set, real->doc, (void *)real};
    *(PyGetSetDef **)((char *)descriptor + MT_DESCRIPTOR_DEFINITION) = &setters[setter_count++];
    settled_at = mt_count_python_threads() > 1 ? mt_microseconds() + SETTLING_MICROSECONDS : 0;
    return true;
}

bool mt_is_gradient_being_set(const PyObject *tensor) {
    return *counter_of(tensor) > 0;
}

/* A pass that has the GIL must not wait for the helper, which needs it. */
void mt_backward_begins(void) {
    MT_KEEP_ERRNO;
    passes++;
    while (is_held_back && !mt_holds_gil())
        usleep(100);
}

void mt_backward_ends(void) {
    passes--;
}

MT_QUICK bool mt_is_any_backward_running(void) {
    return passes > 0;
}

bool mt_hold_back_backward(void) {
    is_held_back = true;
    return passes <= 0 && mt_microseconds() >= settled_at;
}

void mt_let_backward_go(void) {
    is_held_back = false;
}

static void reset_in_child(void) {
    passes = 0;
    is_held_back = false;
}
MT_LISTEN(forked, reset_in_child);
