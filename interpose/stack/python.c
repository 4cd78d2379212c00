#include "interpose/stack/python.h"

#include "base/words.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/stack/checking.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

enum { WATCH_SLOTS = 1 << 16, FRAMES_AHEAD = 512 };

/* Innermost first. Each of `instructions` identifies a code object and an instruction in it. */
typedef struct {
    size_t depth;
    bool is_cut;
    const mt_live_frame *frames[MT_DEEPEST_STACK];
    uint64_t instructions[MT_DEEPEST_STACK];
} frame_list;

/* A dead code object's address is soon reused, often by one that looks alike. So we stand in for the
 * type's deallocator, and empty the caches when a code object that may be in them dies. */
static void (*deallocate_code)(void *code);
static _Atomic bool watched[WATCH_SLOTS];
static _Atomic uint32_t cache_epoch;

MT_QUICK_DATA static const void *_Atomic exiting_thread;
_Atomic bool mt_has_met_cell;

static _Atomic bool *watch_slot(const void *code) {
    return &watched[((uintptr_t)code * UINT64_C(0x9e3779b97f4a7c15)) >> 48];
}

static void on_code_death(void *code) {
    /* The new epoch drops every cached stack, so nothing else in this slot needs watching either. */
    if (atomic_exchange(watch_slot(code), false)) {
        cache_epoch++;
        mt_address_reuses++;
    }
    deallocate_code(code);
}

static void watch_code_deaths(void) {
    void (**slot)(void *) = (void (**)(void *))((char *)mt_python()->code_type + MT_TYPE_DEALLOCATOR);
    deallocate_code = *slot;
    __atomic_store_n(slot, on_code_death, __ATOMIC_RELEASE);
}

static const void *untagged(const mt_python_layout *layout, const void *reference) {
    return (const void *)((uintptr_t)reference & ~(uintptr_t)layout->tag_bits);
}

static const char *code_of(const mt_python_layout *layout, const mt_live_frame *frame) {
    return untagged(layout, mt_pointer_at(frame, layout->frame_code));
}

static int owner_of(const mt_python_layout *layout, const mt_live_frame *frame) {
    return layout->frame_owner ? ((const char *)frame)[layout->frame_owner] : -1;
}

static int instruction_offset(const mt_python_layout *layout, const mt_live_frame *frame) {
    if (layout->instruction_unit)
        return *(const int *)((const char *)frame + layout->frame_instruction) * layout->instruction_unit;
    const char *instruction = mt_pointer_at(frame, layout->frame_instruction);
    return (int)(instruction - (code_of(layout, frame) + layout->code_instructions));
}

static uint64_t instruction_of(const mt_python_layout *layout, const mt_live_frame *frame) {
    if (!layout->instruction_unit)
        return (uintptr_t)mt_pointer_at(frame, layout->frame_instruction);
    /* Addresses have 47 bits, of which the lowest 4 are zero here. */
    return (uintptr_t)code_of(layout, frame) << 17 ^ (uint32_t)(instruction_offset(layout, frame) / 2 + 1);
}

void mt_python_is_exiting(void) {
    exiting_thread = mt_python()->PyGILState_GetThisThreadState();
}

bool mt_is_python_exiting(void) {
    return exiting_thread != NULL;
}

bool mt_is_exiting_thread(void) {
    return exiting_thread && exiting_thread == mt_python()->PyGILState_GetThisThreadState();
}

static const mt_live_frame *innermost_frame(const mt_python_layout *layout, const void *thread) {
    const mt_live_frame *frame = mt_pointer_at(thread, layout->thread_frame);
    return frame && layout->through_c_frame ? mt_pointer_at(frame, layout->c_frame_frame) : frame;
}

size_t mt_count_python_threads(void) {
    const mt_python_api *python = mt_python();
    size_t count = 0;
    for (const void *thread = python->PyInterpreterState_ThreadHead(python->PyInterpreterState_Main());
         thread; thread = python->PyThreadState_Next(thread))
        count += innermost_frame(python->layout, thread) != NULL;
    return count;
}

static const void *own_thread(const mt_python_api *python) {
    return python && python->Py_IsInitialized() ? python->PyGILState_GetThisThreadState() : NULL;
}

static bool has_frames(const void *thread) {
    return thread && (!exiting_thread || thread == exiting_thread);
}

static void list_frames_of(const mt_python_api *python, const void *thread, frame_list *stack) {
    stack->depth = 0;
    stack->is_cut = false;
    if (!has_frames(thread))
        return;
    const mt_python_layout *layout = python->layout;
    const mt_live_frame *frame = innermost_frame(layout, thread);
    for (; frame && stack->depth < MT_DEEPEST_STACK; frame = mt_pointer_at(frame, layout->frame_previous)) {
        if (owner_of(layout, frame) >= layout->first_shim_owner)
            continue;
        stack->frames[stack->depth] = frame;
        stack->instructions[stack->depth++] = instruction_of(layout, frame);
    }
    stack->is_cut = frame && stack->depth == MT_DEEPEST_STACK;
}

static void list_frames(const mt_python_api *python, frame_list *stack) {
    list_frames_of(python, own_thread(python), stack);
}

size_t mt_list_frames_of(const void *thread, const mt_live_frame *frames[MT_DEEPEST_STACK]) {
    frame_list stack;
    list_frames_of(mt_python(), thread, &stack);
    memcpy(frames, stack.frames, stack.depth * sizeof *frames);
    return stack.depth;
}

/* CPython hides these too: frames still being set up, and its own trampolines. */
static bool is_incomplete(const mt_python_api *python, const mt_live_frame *frame) {
    const mt_python_layout *layout = python->layout;
    const char *code = code_of(layout, frame);
    if (!code || mt_type_of((const PyObject *)code) != python->code_type)
        return true;
    return layout->frame_owner && owner_of(layout, frame) != MT_OWNED_BY_GENERATOR &&
           instruction_offset(layout, frame) < 2 * *(const int *)(code + layout->code_first_traceable);
}

static void read_text(const mt_python_layout *layout, const char *text, char out[MT_LONGEST_CODE_NAME]) {
    uint8_t state = (uint8_t)text[MT_TEXT_STATE];
    size_t width = state >> 2 & 7;
    size_t length = state & MT_TEXT_IS_COMPACT ? *(const size_t *)(text + MT_TEXT_LENGTH) : 0;
    const char *points = text + (state & MT_TEXT_IS_ASCII ? layout->ascii_text : layout->compact_text);
    char *end = out;
    for (size_t i = 0; i < length && end < out + MT_LONGEST_CODE_NAME - 5; i++) {
        uint32_t point = 0;
        memcpy(&point, points + i * width, width);
        /* Python keeps a path's undecodable byte as a surrogate, from U+DC80 on. */
        if (point >= 0xdc80 && point <= 0xdcff)
            *end++ = (char)point;
        else
            end = mt_put_utf8(end, point);
    }
    *end = '\0';
}

bool mt_read_frame(const mt_live_frame *frame, mt_frame_facts *facts) {
    const mt_python_api *python = mt_python();
    if (is_incomplete(python, frame))
        return false;
    const char *code = code_of(python->layout, frame);
    read_text(python->layout, mt_pointer_at(code, python->layout->code_file), facts->file);
    read_text(python->layout, mt_pointer_at(code, python->layout->code_name), facts->function);
    int line = python->PyCode_Addr2Line(code, instruction_offset(python->layout, frame));
    facts->line = line > 0 ? (uint32_t)line : 0;
    facts->code = (PyObject *)code;
    facts->globals = (PyObject *)mt_pointer_at(frame, python->layout->frame_globals);
    return true;
}

const mt_live_frame *mt_frame_in_object(const PyObject *object) {
    size_t offset = mt_python()->layout->object_frame;
    return offset ? mt_pointer_at(object, offset) : object;
}

/* What the cache keeps beside a stack's id. Frames are given by index plus one. */
typedef union {
    mt_cached cached;
    struct {
        uint32_t id, outside_marked;
        uint16_t depth, innermost_marked, outermost_marked;
    };
} known_stack;

static known_stack define_stack(const mt_python_api *python, const frame_list *stack) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_code_deaths);
    known_stack defined = {.depth = (uint16_t)stack->depth};
    if (stack->is_cut)
        defined.id = mt_define(&(mt_record){.type = MT_PYTHON_FRAME,
                                            .python_frame = {.file = mt_define_string("<outer frames>"),
                                                             .function = mt_define_string("left out")}});
    for (uint32_t number = (uint32_t)stack->depth; number > 0; number--) {
        const mt_live_frame *frame = stack->frames[number - 1];
        const char *code = code_of(python->layout, frame);
        mt_frame_facts names;
        *watch_slot(code) = true;
        if (!mt_read_frame(frame, &names))
            continue;
        if (strstr(names.file, "ipykernel_") || strstr(names.file, "ipython-input-"))
            mt_has_met_cell = true;
        if (MT_ASK(marks_frame, names.file, names.function)) {
            if (!defined.outermost_marked) {
                defined.outermost_marked = (uint16_t)number;
                defined.outside_marked = defined.id;
            }
            defined.innermost_marked = (uint16_t)number;
        }
        defined.id = mt_define(&(mt_record){.type = MT_PYTHON_FRAME,
                                            .python_frame = {defined.id, mt_define_string(names.file),
                                                             mt_define_string(names.function), names.line}});
    }
    return defined;
}

static const mt_live_frame *frame_numbered(const frame_list *stack, uint32_t number) {
    return number ? stack->frames[number - 1] : NULL;
}

mt_python_stack mt_capture_python_stack(size_t outer_frames) {
    static MT_THREAD_LOCAL mt_cache stacks;
    static MT_THREAD_LOCAL uint32_t epoch;
    const mt_python_api *python = mt_python();
    frame_list stack;
    list_frames(python, &stack);
    if (stack.depth <= outer_frames)
        return (mt_python_stack){0};
    stack.depth -= outer_frames;

    if (epoch != cache_epoch) {
        epoch = cache_epoch;
        mt_cache_clear(&stacks);
    }
    size_t size = stack.depth * sizeof *stack.instructions;
    const mt_cached *seen = mt_cache_find(&stacks, stack.instructions, size);
    known_stack known = seen && !mt_checks_stacks ? (known_stack){*seen} : define_stack(python, &stack);
    if (!seen)
        seen = mt_cache_remember(&stacks, stack.instructions, size, known.cached);
    return (mt_python_stack){known.id, frame_numbered(&stack, known.innermost_marked),
                             frame_numbered(&stack, known.outermost_marked), known.outside_marked,
                             stack.is_cut ? NULL : seen};
}

static PyObject *local_of(const mt_python_layout *layout, const mt_live_frame *frame, size_t index) {
    return (PyObject *)untagged(layout, mt_pointer_at(frame, layout->frame_locals + index * sizeof(void *)));
}

MT_QUICK __attribute__((flatten)) bool mt_is_at_python_stack(const mt_cached *known, size_t outer_frames,
                                                             PyObject *marked_locals[2]) {
    const mt_python_api *python = mt_found_python;
    const void *thread = own_thread(python);
    marked_locals[0] = marked_locals[1] = NULL;
    if (!has_frames(thread))
        return !known;
    const known_stack expected = known ? (known_stack){*known} : (known_stack){.depth = 0};
    const uint64_t *instructions = known ? mt_key_of(known) : NULL;
    const mt_python_layout layout = *python->layout;
    size_t depth = 0;
    for (const mt_live_frame *frame = innermost_frame(&layout, thread); frame;
         frame = mt_pointer_at(frame, layout.frame_previous)) {
        /* Since 3.11 a caller's frame lies just below, and has left the cache by now. */
        __builtin_prefetch((const char *)frame - FRAMES_AHEAD);
        __builtin_prefetch((const char *)frame - FRAMES_AHEAD - MT_CACHE_LINE);
        if (owner_of(&layout, frame) >= layout.first_shim_owner)
            continue;
        if (known && depth < expected.depth && instruction_of(&layout, frame) != instructions[depth])
            return false;
        if (++depth == expected.innermost_marked)
            marked_locals[0] = local_of(&layout, frame, 0);
        if (depth == expected.outermost_marked)
            marked_locals[1] = local_of(&layout, frame, 0);
    }
    return known ? depth == expected.depth + outer_frames : depth <= outer_frames;
}

size_t mt_python_depth(void) {
    frame_list stack;
    list_frames(mt_python(), &stack);
    return stack.depth;
}

const mt_live_frame *mt_find_python_frame(mt_frame_test *passes) {
    const mt_python_api *python = mt_python();
    frame_list stack;
    list_frames(python, &stack);
    while (stack.depth-- > 0) {
        mt_frame_facts names;
        if (mt_read_frame(stack.frames[stack.depth], &names) && passes(names.file, names.function))
            return stack.frames[stack.depth];
    }
    return NULL;
}

PyObject *mt_python_local(const mt_live_frame *frame, size_t index) {
    return frame ? local_of(mt_python()->layout, frame, index) : NULL;
}
