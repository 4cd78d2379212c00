#include "interpose/stack/unwinder.h"

#include "interpose/runtime/message.h"
#include "interpose/stack/arch/aarch64/libgcc.h"

#include <dlfcn.h>
#include <pthread.h>

enum { FRAME_POINTER = 29, GO_ON = 0, STOP = 4, END_OF_STACK = 5 };

/* Not from unwind.h, which may be libunwind's. */
static struct {
    int (*backtrace)(int (*visit)(void *frame, void *data), void *data);
    uintptr_t (*get_instruction)(void *frame, int *is_interrupted);
    uintptr_t (*get_stack_pointer)(void *frame);
    uintptr_t (*get_register)(void *frame, int number);
} libgcc;

static bool is_loaded;

#define FIND(member, name) (libgcc.member = dlsym(handle, name))

static void load(void) {
    void *handle = dlopen("libgcc_s.so.1", RTLD_NOW | RTLD_LOCAL);
    is_loaded = handle && FIND(backtrace, "_Unwind_Backtrace") &&
                FIND(get_instruction, "_Unwind_GetIPInfo") && FIND(get_stack_pointer, "_Unwind_GetCFA") &&
                FIND(get_register, "_Unwind_GetGR");
    if (!is_loaded)
        mt_say("tensors' native stacks are left out (%s). Install libgcc-s1 to get them.", dlerror());
}

bool mt_has_unwinder(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return is_loaded;
}

typedef struct {
    bool (*visit)(void *context, const mt_registers *frame);
    void *context;
    bool is_past_own_frame;
} visitor;

static int read_frame(void *frame, void *data) {
    visitor *of = data;
    int is_interrupted = 0;
    uintptr_t instruction = libgcc.get_instruction(frame, &is_interrupted);
    bool is_wanted = of->is_past_own_frame && instruction; /* None follows the outermost frame. */
    of->is_past_own_frame = true;
    if (!is_wanted)
        return GO_ON;
    mt_registers values = {instruction, libgcc.get_stack_pointer(frame),
                           libgcc.get_register(frame, FRAME_POINTER), is_interrupted};
    return of->visit(of->context, &values) ? GO_ON : STOP;
}

__attribute__((noinline)) bool mt_visit_frames(bool (*visit)(void *context, const mt_registers *frame),
                                               void *context) {
    return libgcc.backtrace(read_frame, &(visitor){visit, context, false}) == END_OF_STACK;
}

typedef struct {
    void **addresses;
    int depth, most;
} return_addresses;

static bool add_address(void *context, const mt_registers *frame) {
    return_addresses *found = context;
    if (found->depth >= 0)
        found->addresses[found->depth] = (void *)frame->instruction;
    return ++found->depth < found->most;
}

/* libgcc notices by itself that a library has gone. */
int mt_backtrace(void **addresses, int most, bool has_code_changed) {
    (void)has_code_changed;
    return_addresses found = {addresses, .depth = -1 /* for this function's own frame */, most};
    mt_visit_frames(add_address, &found);
    return found.depth;
}
