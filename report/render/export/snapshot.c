/* What torch.cuda.memory._dump_snapshot would have written at the moment, with roles as categories. */
#include "report/render/buffer.h"
#include "report/render/export/exports.h"
#include "report/render/export/pickle.h"
#include "report/render/terminal.h"

/* The allocator serves requests of up to 1 MiB from segments of this size. */
enum { SMALL_SEGMENT = 2 << 20 };

/* The most that a dictionary takes, apart from its texts and lists. */
enum { LONGEST_DICT = 256 };

/* The words that every entry uses have the first slots of the memo, and the roles' names have the next. */
enum {
    ACTION,
    ADDR,
    DEVICE_FREE,
    SIZE,
    STREAM,
    TIME_US,
    FRAMES,
    CATEGORY,
    FREE_REQUESTED,
    SNAPSHOT,
    UNKNOWN,
    FIRST_ACTION
};

static const char *const words[] = {
    "action",
    "addr",
    "device_free",
    "size",
    "stream",
    "time_us",
    "frames",
    "category",
    "free_requested",
    "snapshot",
    "unknown",
    [FIRST_ACTION + MT_TENSOR_MADE] = "alloc",
    [FIRST_ACTION + MT_TENSOR_FREED] = "free_completed",
    [FIRST_ACTION + MT_SEGMENT_MADE] = "segment_alloc",
    [FIRST_ACTION + MT_SEGMENT_FREED] = "segment_free",
    [FIRST_ACTION + MT_SEGMENT_MAPPED] = "segment_map",
    [FIRST_ACTION + MT_SEGMENT_UNMAPPED] = "segment_unmap",
    [FIRST_ACTION + MT_OUT_OF_MEMORY] = "oom",
};

enum { FIRST_ROLE = sizeof words / sizeof *words, NO_CATEGORY = 0 };

/* The slot in the memo of each frame, stack or text, by its number; 0 until it has been written. */
typedef MT_LIST(uint32_t) slots;

struct mt_torch_snapshot {
    mt_buffer buffer;
    const mt_gpu *gpu;
    const mt_call_tree *stacks;
    uint32_t memo_size;
    slots of_frames, of_stacks, of_texts;
    mt_keys texts;
};

static inline uint32_t *slot_of(slots *known, size_t id) {
    while (known->count <= id)
        (void)MT_APPEND(*known);
    return &known->items[id];
}

static inline char *room(mt_torch_snapshot *writer) {
    return mt_room_for(&writer->buffer, LONGEST_DICT);
}

static void put_code(mt_torch_snapshot *writer, const char *opcodes) {
    mt_commit(&writer->buffer, mt_write_text(room(writer), opcodes));
}

static void put_slot(mt_torch_snapshot *writer, uint32_t slot) {
    mt_commit(&writer->buffer, mt_pickle_recall(room(writer), slot));
}

/* Keeps the value just pushed, and returns its slot. */
static uint32_t memoize(mt_torch_snapshot *writer) {
    put_code(writer, MT_PICKLE_MEMOIZE);
    return writer->memo_size++;
}

static void put_bare_text(mt_torch_snapshot *writer, const char *text) {
    mt_commit(&writer->buffer, mt_pickle_begin_text(room(writer), strlen(text)));
    mt_buffer_bytes(&writer->buffer, text, strlen(text));
}

/* Text is recognised by its address, so it must be constant or interned. */
static void put_text(mt_torch_snapshot *writer, const char *text) {
    uint32_t *slot = MT_ROW(writer->of_texts, writer->texts, text);
    if (*slot) {
        put_slot(writer, *slot);
    } else {
        put_bare_text(writer, text);
        *slot = memoize(writer);
    }
}

static void put_number_item(mt_torch_snapshot *writer, const char *key, uint64_t value) {
    put_text(writer, key);
    mt_commit(&writer->buffer, mt_pickle_integer(room(writer), value));
}

static void put_text_item(mt_torch_snapshot *writer, const char *key, const char *value) {
    put_text(writer, key);
    put_text(writer, value);
}

static void begin_list_item(mt_torch_snapshot *writer, const char *key) {
    put_text(writer, key);
    put_code(writer, MT_PICKLE_LIST);
}

static void put_frame(mt_torch_snapshot *writer, uint32_t id) {
    uint32_t *slot = slot_of(&writer->of_frames, id);
    if (*slot) {
        put_slot(writer, *slot);
        return;
    }
    const mt_frame *frame = &writer->stacks->frames.items[id - 1].frame;
    put_code(writer, MT_PICKLE_BEGIN_DICT);
    put_text_item(writer, "filename", frame->file ? mt_valid_utf8(frame->file) : "??");
    put_number_item(writer, "line", frame->line);
    put_text_item(writer, "name", frame->function ? mt_valid_utf8(frame->function) : "??");
    put_code(writer, MT_PICKLE_END_DICT);
    *slot = memoize(writer);
}

static uint32_t put_new_stack(mt_torch_snapshot *writer, uint32_t stack) {
    put_code(writer, MT_PICKLE_LIST);
    for (; stack; stack = writer->stacks->calls.items[stack - 1].caller) {
        put_frame(writer, writer->stacks->calls.items[stack - 1].frame);
        put_code(writer, MT_PICKLE_APPEND);
    }
    return memoize(writer);
}

/* Writes the last two items of an entry or a block, and appends it to its list. */
static inline void end_entry(mt_torch_snapshot *writer, char *at, uint32_t stack, uint32_t category) {
    uint32_t *slot = slot_of(&writer->of_stacks, stack);
    at = mt_pickle_recall(at, FRAMES);
    if (*slot) {
        at = mt_pickle_recall(at, *slot);
    } else {
        mt_commit(&writer->buffer, at);
        *slot = put_new_stack(writer, stack);
        at = room(writer);
    }
    if (category != NO_CATEGORY)
        at = mt_pickle_recall(mt_pickle_recall(at, CATEGORY), category);
    mt_commit(&writer->buffer, mt_write_text(at, MT_PICKLE_END_DICT MT_PICKLE_APPEND));
}

static inline char *write_number(char *at, uint32_t key, uint64_t value) {
    return mt_pickle_integer(mt_pickle_recall(at, key), value);
}

static void put_entry(mt_torch_snapshot *writer, uint32_t name, const mt_action *action, uint32_t category) {
    char *at = mt_write_text(room(writer), MT_PICKLE_BEGIN_DICT);
    at = mt_pickle_recall(mt_pickle_recall(at, ACTION), name);
    at = action->kind == MT_OUT_OF_MEMORY
             ? write_number(at, DEVICE_FREE, action->card_free > 0 ? (uint64_t)action->card_free : 0)
             : write_number(at, ADDR, action->address);
    at = write_number(write_number(at, SIZE, action->size), STREAM, 0);
    at = write_number(at, TIME_US, (uint64_t)writer->gpu->started * 1000000 + action->microseconds);
    end_entry(writer, at, action->stack, category);
}

void mt_put_torch_action(void *snapshot, const mt_action *action) {
    bool is_tensor = action->kind == MT_TENSOR_MADE || action->kind == MT_TENSOR_FREED;
    uint32_t category = is_tensor ? FIRST_ROLE + action->role : NO_CATEGORY;
    if (action->kind == MT_TENSOR_FREED)
        put_entry(snapshot, FREE_REQUESTED, action, category);
    put_entry(snapshot, FIRST_ACTION + action->kind, action, category);
}

/* `block` is NULL for a hole. */
static void put_block(mt_torch_snapshot *writer, uint64_t address, uint64_t size,
                      const mt_placed_block *block) {
    put_code(writer, MT_PICKLE_BEGIN_DICT);
    put_number_item(writer, "address", address);
    put_number_item(writer, "size", size);
    put_number_item(writer, "requested_size", block ? size : 0);
    put_text_item(writer, "state", block ? "active_allocated" : "inactive");
    end_entry(writer, room(writer), block ? block->stack : 0, block ? FIRST_ROLE + block->role : NO_CATEGORY);
}

static void put_blocks(mt_torch_snapshot *writer, const mt_segment *segment) {
    begin_list_item(writer, "blocks");
    uint64_t end = 0;
    MT_EACH(block, segment->blocks) {
        if (block->offset > end)
            put_block(writer, segment->address + end, block->offset - end, NULL);
        put_block(writer, segment->address + block->offset, block->size, block);
        end = block->offset + block->size;
    }
    if (end < segment->size)
        put_block(writer, segment->address + end, segment->size - end, NULL);
}

static void put_segment(mt_torch_snapshot *writer, const mt_segment *segment) {
    put_code(writer, MT_PICKLE_BEGIN_DICT);
    put_number_item(writer, "device", writer->gpu->device);
    put_number_item(writer, "address", segment->address);
    put_number_item(writer, "total_size", segment->size);
    put_number_item(writer, "allocated_size", segment->used);
    put_number_item(writer, "active_size", segment->used);
    put_number_item(writer, "requested_size", segment->used);
    put_number_item(writer, "stream", 0);
    put_text_item(writer, "segment_type", segment->size <= SMALL_SEGMENT ? "small" : "large");
    put_text(writer, "is_expandable");
    put_code(writer, segment->is_expandable ? MT_PICKLE_TRUE : MT_PICKLE_FALSE);
    put_blocks(writer, segment);
    end_entry(writer, room(writer), 0, NO_CATEGORY);
}

/* Only a pushed value can enter the memo, and the viewer has no opcode that pops one. So the words go into a
 * first value for "device_traces", which the real one then replaces. */
static void memoize_words(mt_torch_snapshot *writer) {
    put_bare_text(writer, "device_traces");
    put_code(writer, MT_PICKLE_LIST);
    for (size_t i = 0; i < FIRST_ROLE + MT_ROLES; i++) {
        put_bare_text(writer, i < FIRST_ROLE ? words[i] : mt_roles[i - FIRST_ROLE].name);
        memoize(writer);
        put_code(writer, MT_PICKLE_APPEND);
    }
}

mt_torch_snapshot *mt_begin_torch_snapshot(FILE *out, const mt_gpu *gpu, const mt_call_tree *stacks) {
    mt_torch_snapshot *writer = mt_allocate(1, sizeof *writer);
    writer->buffer.out = out;
    writer->gpu = gpu;
    writer->stacks = stacks;
    put_code(writer, MT_PICKLE_START MT_PICKLE_BEGIN_DICT);
    memoize_words(writer);
    begin_list_item(writer, "device_traces");
    for (unsigned device = 0; device < gpu->device; device++)
        put_code(writer, MT_PICKLE_LIST MT_PICKLE_APPEND);
    put_code(writer, MT_PICKLE_LIST);
    return writer;
}

void mt_end_torch_snapshot(mt_torch_snapshot *snapshot, const mt_segments *segments) {
    /* The viewer fails unless some entry has the category "unknown". */
    put_entry(snapshot, SNAPSHOT, &(mt_action){.microseconds = snapshot->gpu->moment.microseconds}, UNKNOWN);
    put_code(snapshot, MT_PICKLE_APPEND);
    begin_list_item(snapshot, "segments");
    for (size_t i = 0; i < segments->count; i++)
        put_segment(snapshot, &segments->items[i]);
    put_code(snapshot, MT_PICKLE_END_DICT MT_PICKLE_STOP);
    mt_flush(&snapshot->buffer);
    mt_keys_free(&snapshot->texts);
    free(snapshot->of_frames.items);
    free(snapshot->of_stacks.items);
    free(snapshot->of_texts.items);
    free(snapshot);
}
