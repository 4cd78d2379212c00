/* What torch.cuda.memory._dump_snapshot would have written at the moment, with roles as categories. */
#include "report/query/timelines/actions.h"
#include "report/render/export/exports.h"
#include "report/render/export/pickle.h"
#include "report/render/terminal.h"

enum { FRAME = 1, STACK };

/* The allocator serves requests of up to 1 MiB from segments of this size. */
enum { SMALL_SEGMENT = 2 << 20 };

typedef struct {
    mt_pickle pickle;
    const mt_gpu *gpu;
    mt_action_log log;
} writer;

static void put_number(mt_pickle *pickle, const char *key, uint64_t value) {
    mt_pickle_text(pickle, key);
    mt_pickle_integer(pickle, value);
}

static void put_text(mt_pickle *pickle, const char *key, const char *value) {
    mt_pickle_text(pickle, key);
    mt_pickle_text(pickle, value);
}

static void put_frame(writer *writing, uint32_t id) {
    mt_pickle *pickle = &writing->pickle;
    if (mt_pickle_recall(pickle, FRAME, id))
        return;
    const mt_frame *frame = &writing->log.stacks.frames.items[id - 1].frame;
    mt_pickle_begin_dict(pickle);
    put_text(pickle, "filename", frame->file ? mt_valid_utf8(frame->file) : "??");
    put_number(pickle, "line", frame->line);
    put_text(pickle, "name", frame->function ? mt_valid_utf8(frame->function) : "??");
    mt_pickle_end_dict(pickle);
    mt_pickle_remember(pickle, FRAME, id);
}

static void put_frames(writer *writing, uint32_t stack) {
    mt_pickle *pickle = &writing->pickle;
    mt_pickle_text(pickle, "frames");
    if (mt_pickle_recall(pickle, STACK, stack))
        return;
    mt_pickle_list(pickle);
    mt_pickle_remember(pickle, STACK, stack);
    for (; stack; stack = writing->log.stacks.calls.items[stack - 1].caller) {
        put_frame(writing, writing->log.stacks.calls.items[stack - 1].frame);
        mt_pickle_append(pickle);
    }
}

static void put_entry(writer *writing, const char *name, const mt_action *action, const char *category) {
    mt_pickle *pickle = &writing->pickle;
    mt_pickle_begin_dict(pickle);
    put_text(pickle, "action", name);
    if (action->kind == MT_OUT_OF_MEMORY)
        put_number(pickle, "device_free", action->card_free > 0 ? (uint64_t)action->card_free : 0);
    else
        put_number(pickle, "addr", action->address);
    put_number(pickle, "size", action->size);
    put_number(pickle, "stream", 0);
    put_number(pickle, "time_us", (uint64_t)writing->gpu->started * 1000000 + action->microseconds);
    put_frames(writing, action->stack);
    if (category)
        put_text(pickle, "category", category);
    mt_pickle_end_dict(pickle);
    mt_pickle_append(pickle);
}

static void put_action(void *owner, const mt_action *action) {
    static const char *const names[] = {
        [MT_TENSOR_MADE] = "alloc",          [MT_TENSOR_FREED] = "free_completed",
        [MT_SEGMENT_MADE] = "segment_alloc", [MT_SEGMENT_FREED] = "segment_free",
        [MT_SEGMENT_MAPPED] = "segment_map", [MT_SEGMENT_UNMAPPED] = "segment_unmap",
        [MT_OUT_OF_MEMORY] = "oom",
    };
    bool is_tensor = action->kind == MT_TENSOR_MADE || action->kind == MT_TENSOR_FREED;
    const char *category = is_tensor ? mt_role_names[action->role] : NULL;
    if (action->kind == MT_TENSOR_FREED)
        put_entry(owner, "free_requested", action, category);
    put_entry(owner, names[action->kind], action, category);
}

/* A hole has no block. */
static void put_block(writer *writing, uint64_t address, uint64_t size, const mt_placed_block *block) {
    mt_pickle *pickle = &writing->pickle;
    mt_pickle_begin_dict(pickle);
    put_number(pickle, "address", address);
    put_number(pickle, "size", size);
    put_number(pickle, "requested_size", block ? size : 0);
    put_text(pickle, "state", block ? "active_allocated" : "inactive");
    put_frames(writing, block ? block->stack : 0);
    if (block)
        put_text(pickle, "category", mt_role_names[block->role]);
    mt_pickle_end_dict(pickle);
    mt_pickle_append(pickle);
}

static void put_blocks(writer *writing, const mt_segment *segment) {
    mt_pickle_text(&writing->pickle, "blocks");
    mt_pickle_list(&writing->pickle);
    uint64_t end = 0;
    for (size_t i = 0; i < segment->blocks.count; i++) {
        const mt_placed_block *block = &segment->blocks.items[i];
        if (block->offset > end)
            put_block(writing, segment->address + end, block->offset - end, NULL);
        put_block(writing, segment->address + block->offset, block->size, block);
        end = block->offset + block->size;
    }
    if (end < segment->size)
        put_block(writing, segment->address + end, segment->size - end, NULL);
}

static void put_segment(writer *writing, const mt_segment *segment) {
    mt_pickle *pickle = &writing->pickle;
    mt_pickle_begin_dict(pickle);
    put_number(pickle, "device", writing->gpu->device);
    put_number(pickle, "address", segment->address);
    put_number(pickle, "total_size", segment->size);
    put_number(pickle, "allocated_size", segment->used);
    put_number(pickle, "active_size", segment->used);
    put_number(pickle, "requested_size", segment->used);
    put_number(pickle, "stream", 0);
    put_text(pickle, "segment_type", segment->size <= SMALL_SEGMENT ? "small" : "large");
    mt_pickle_text(pickle, "is_expandable");
    mt_pickle_boolean(pickle, segment->is_expandable);
    put_frames(writing, 0);
    put_blocks(writing, segment);
    mt_pickle_end_dict(pickle);
    mt_pickle_append(pickle);
}

mt_error mt_export_snapshot(FILE *out, mt_report *report) {
    mt_gpu *gpu = mt_lead_of(report);
    if (mt_is_cpu(gpu))
        return "a snapshot is of a GPU's allocator, and this job used none. Choose perfetto or folded.";
    writer writing = {mt_pickle_begin(out), gpu, {put_action, .owner = &writing}};
    mt_pickle *pickle = &writing.pickle;
    mt_pickle_begin_dict(pickle);

    mt_pickle_text(pickle, "device_traces");
    mt_pickle_list(pickle);
    for (unsigned device = 0; device < gpu->device; device++) {
        mt_pickle_list(pickle);
        mt_pickle_append(pickle);
    }
    mt_pickle_list(pickle);
    mt_error error = mt_list_actions(gpu, &writing.log);
    /* The viewer fails unless some entry has this category. */
    put_entry(&writing, "snapshot", &(mt_action){.microseconds = gpu->moment.microseconds}, "unknown");
    mt_pickle_append(pickle);

    mt_pickle_text(pickle, "segments");
    mt_pickle_list(pickle);
    for (size_t i = 0; i < writing.log.segments.count; i++)
        put_segment(&writing, &writing.log.segments.items[i]);
    mt_pickle_end_dict(pickle);
    mt_pickle_end(pickle);
    mt_call_tree_free(&writing.log.stacks);
    mt_segments_free(&writing.log.segments);
    return error;
}
