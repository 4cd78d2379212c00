/* Nearly every function saves its caller's frame pointer and its own return address side by side, as a frame
 * record, and points the frame pointer at that. The unwinder confirms each record. */
#include "interpose/arch/abi.h"
#include "interpose/stack/arch/aarch64/libgcc.h"
#include "interpose/stack/unwinder.h"

enum { LARGEST_STACK = 1 << 30 };

typedef struct {
    uintptr_t frame_pointer, return_address;
} frame_record;

typedef struct {
    uintptr_t frame;
    mt_word_visitor *visit;
    void *context;
    mt_registers callee;
} walk;

static bool has_record(const mt_registers *callee, const mt_registers *caller) {
    const frame_record *record = (const frame_record *)callee->frame_pointer;
    return callee->frame_pointer >= callee->stack_pointer &&
           callee->frame_pointer <= caller->stack_pointer - sizeof *record &&
           record->frame_pointer == caller->frame_pointer &&
           mt_without_signature(record->return_address) == caller->instruction;
}

/* The unwinder does not say where a frame with no record saved a value, so every copy of it counts. */
static bool visit_copies(const walk *along, const mt_registers *caller, uintptr_t value) {
    bool is_found = false;
    for (uintptr_t at = along->callee.stack_pointer; at < caller->stack_pointer; at += sizeof at) {
        if (mt_without_signature(*(const uintptr_t *)at) != value)
            continue;
        if (!along->visit(along->context, at, value))
            return false;
        is_found = true;
    }
    return is_found;
}

/* Visits the words that lead from a function's frame to its caller's. */
static bool visit_frame(const walk *along, const mt_registers *caller) {
    uintptr_t record = along->callee.frame_pointer;
    /* Otherwise the caller has the register for some other use, and no frame further out depends on it. */
    bool points_into_stack = caller->frame_pointer - caller->stack_pointer < LARGEST_STACK;
    if (has_record(&along->callee, caller))
        return along->visit(along->context, record + sizeof record, caller->instruction) &&
               (!points_into_stack || along->visit(along->context, record, caller->frame_pointer));
    return visit_copies(along, caller, caller->instruction) &&
           (!points_into_stack || caller->frame_pointer == record ||
            visit_copies(along, caller, caller->frame_pointer));
}

static bool step(void *context, const mt_registers *caller) {
    walk *along = context;
    bool goes_on = !caller->is_interrupted && caller->stack_pointer > along->callee.stack_pointer &&
                   (caller->stack_pointer <= along->frame || visit_frame(along, caller));
    along->callee = *caller;
    return goes_on;
}

bool mt_visit_stack_words(const void *frame, mt_word_visitor *visit, void *context) {
    return mt_visit_frames(step, &(walk){.frame = (uintptr_t)frame, visit, context});
}
