#include "interpose/stack/arch/x86_64/libunwind.h"
#include "interpose/stack/unwinder.h"

#include <string.h>

typedef struct {
    uintptr_t frame;
    mt_word_visitor *visit;
    void *context;
} walk;

typedef struct {
    unw_word_t instruction, stack_pointer, frame_pointer;
    unw_save_loc_t frame_pointer_saved;
} registers;

static bool read_registers(const mt_unwinder *unwinder, unw_cursor_t *cursor, registers *values) {
    return unwinder->get_register(cursor, UNW_REG_IP, &values->instruction) == 0 &&
           unwinder->get_register(cursor, UNW_REG_SP, &values->stack_pointer) == 0 &&
           unwinder->get_register(cursor, UNW_X86_64_RBP, &values->frame_pointer) == 0 &&
           unwinder->get_save_location(cursor, UNW_X86_64_RBP, &values->frame_pointer_saved) == 0;
}

/* Visits the words that lead from a function's frame to its caller's. */
static bool visit_frame(const walk *along, const registers *callee, const registers *caller) {
    uintptr_t return_slot = caller->stack_pointer - sizeof(uintptr_t);
    bool is_starting_frame = callee->stack_pointer <= along->frame;
    bool points_into_frame =
        callee->frame_pointer >= callee->stack_pointer && callee->frame_pointer < return_slot;
    if (points_into_frame && !is_starting_frame) {
        uintptr_t above = callee->frame_pointer + sizeof(uintptr_t);
        /* A copy of the return address marks a realigned frame, whose size a fingerprint cannot fix. */
        if (above < return_slot && memcmp((const void *)above, &caller->instruction, sizeof(uintptr_t)) == 0)
            return false;
        /* Anywhere else in the frame, the register is only a pointer to a local. */
        if (above == return_slot &&
            (callee->frame_pointer_saved.type != UNW_SLT_MEMORY ||
             !along->visit(along->context, callee->frame_pointer_saved.u.addr, callee->frame_pointer)))
            return false;
    }
    return along->visit(along->context, return_slot, caller->instruction);
}

bool mt_visit_stack_words(const void *frame, mt_word_visitor *visit, void *context) {
    const mt_unwinder *unwinder = mt_libunwind();
    const walk along = {(uintptr_t)frame, visit, context};
    unw_context_t here;
    unw_cursor_t cursor;
    registers callee, caller;
    if (unwinder->get_context(&here) != 0 || unwinder->start(&cursor, &here) != 0 ||
        !read_registers(unwinder, &cursor, &callee))
        return false;
    int stepped;
    for (; (stepped = unwinder->step(&cursor)) > 0; callee = caller) {
        if (!read_registers(unwinder, &cursor, &caller) || caller.stack_pointer <= callee.stack_pointer)
            return false;
        if (caller.stack_pointer > along.frame && !visit_frame(&along, &callee, &caller))
            return false;
    }
    return stepped == 0;
}
