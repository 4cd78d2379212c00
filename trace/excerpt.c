#include "trace/excerpt.h"

#include "base/list.h"
#include "trace/abridge/gauges.h"
#include "trace/copy.h"
#include "trace/live.h"
#include "trace/plausible.h"

#include <errno.h>

typedef struct {
    const mt_trace *trace;
    mt_writer *writer;
    int error;
    mt_cursor cursor;
    mt_live_set live;
    MT_LIST(mt_record) births; /* a live block's tag is its place here */
    MT_LIST(size_t) vacant;
    mt_gauges gauges;
    bool has_gpu_begun;
    uint64_t written[MT_DEFINITIONS_END];
    uint64_t older_contexts[MT_MAX_DEVICES][2]; /* of a segment, and of a tensor */
} excerpt;

static void put(excerpt *work, const mt_record *record) {
    if (!work->error && !mt_writer_append(work->writer, record))
        work->error = errno;
}

static void put_at_start(void *work, const mt_record *record) {
    mt_record moved = *record;
    moved.time = 0;
    put(work, &moved);
}

static void drop(void *work, const mt_record *record) {
    (void)work;
    (void)record;
}

static uint64_t define(excerpt *work, const mt_record *definition) {
    put(work, definition);
    return mt_definition_count(work->trace->reader, definition->type) + ++work->written[definition->type];
}

static void set_property(excerpt *work, const char *key, const char *value) {
    uint64_t name = define(work, &(mt_record){MT_STRING, .string = {key, strlen(key)}});
    uint64_t text = define(work, &(mt_record){MT_STRING, .string = {value, strlen(value)}});
    define(work, &(mt_record){MT_PROPERTY, .property = {name, text}});
}

static bool next_event(excerpt *work, mt_record *event) {
    bool has_next = !work->error && mt_next_event(work->trace->reader, &work->cursor, event);
    if (has_next ? !mt_is_plausible(work->trace, event) : !work->error && work->cursor.status != MT_READ_OK)
        work->error = EIO;
    return has_next && !work->error;
}

static void follow(excerpt *work, const mt_record *event) {
    mt_effect effect = mt_apply_event(&work->live, event);
    work->has_gpu_begun |= event->type == MT_MARK && event->mark.kind == MT_MARK_GPU_BEGINS;
    if (effect.kind == MT_DIED) {
        *MT_APPEND(work->vacant) = effect.block->tag;
    } else if (effect.kind == MT_BORN) {
        if (work->vacant.count == 0)
            *MT_APPEND(work->vacant) = (size_t)(MT_APPEND(work->births), work->births.count - 1);
        effect.block->tag = work->vacant.items[--work->vacant.count];
        work->births.items[effect.block->tag] = *event;
    } else if (event->type == MT_HOST_PROCESS && !event->process.name) {
        mt_drop_gauge(&work->gauges, event);
    } else if (event->type != MT_HOST_SAMPLE) { /* That is of its own time, and another will come. */
        mt_defer_gauge(&work->gauges, event, drop, work);
    }
}

static bool reach(excerpt *work, uint64_t bookmark) {
    for (mt_record event; next_event(work, &event); follow(work, &event))
        if (event.type == MT_MARK && event.mark.kind == MT_MARK_BOOKMARK && event.time >= bookmark)
            return !work->live.is_in_gap && work->live.status == MT_READ_OK;
    return false;
}

static uint64_t older_context(excerpt *work, unsigned device, bool is_tensor) {
    uint64_t *id = &work->older_contexts[device][is_tensor];
    uint64_t flags = MT_CONTEXT_BEFORE_ATTACH | (is_tensor ? MT_CONTEXT_ALLOCATOR : 0);
    return *id ? *id : (*id = define(work, &(mt_record){MT_CONTEXT, .context = {device, .flags = flags}}));
}

/* Libraries' memory keeps its stack, which names the library. */
static void restate(excerpt *work, mt_space space) {
    MT_EACH_SLOT(mt_block, block, work->live.maps[space]) {
        if (!block->key)
            continue;
        mt_record birth = work->births.items[block->tag];
        if (space == MT_TENSORS || (space == MT_CUDA_ALLOCATIONS && block->is_segment))
            birth.alloc.context =
                older_context(work, work->trace->contexts[block->context].device, space == MT_TENSORS);
        if (space == MT_TENSORS)
            birth.alloc.restated = true;
        put_at_start(work, &birth);
    }
}

static void write_start(excerpt *work) {
    if (!mt_copy_definitions(work->trace->reader, work->writer))
        work->error = errno;
    if (!work->trace->kind.is_attached)
        set_property(work, "attached", MT_OLDER_LISTED);
    set_property(work, MT_RECORDED_BY, MT_BY_PYTHON);
    if (work->has_gpu_begun)
        put(work, &(mt_record){MT_MARK, .mark = {MT_MARK_GPU_BEGINS}});
    restate(work, MT_CUDA_ALLOCATIONS);
    restate(work, MT_MAPPINGS);
    mt_flush_gauges(&work->gauges, true, put_at_start, work);
    restate(work, MT_TENSORS);
    restate(work, MT_PENDING_BLOCKS);
    put(work, &(mt_record){MT_MARK, .mark = {MT_MARK_ATTACHED}});
}

static void write_rest(excerpt *work, uint64_t bookmark) {
    mt_record last = {MT_MARK, .mark = {MT_MARK_DETACHED}};
    for (mt_record event; next_event(work, &event); put(work, &event))
        last.time = event.time = mt_less(event.time, bookmark);
    put(work, &last);
    if (mt_reader_lost_events(work->trace->reader) > 0)
        mt_writer_count_loss(work->writer);
    if (!work->error && !mt_writer_flush(work->writer))
        work->error = errno;
}

bool mt_write_excerpt(const mt_trace *trace, uint64_t bookmark, const char *path) {
    excerpt *work = mt_allocate(1, sizeof *work);
    work->trace = work->live.trace = trace;
    if (!reach(work, bookmark) && !work->error)
        work->error = ESRCH;
    if (!work->error && !(work->writer = mt_writer_create(path, MT_WRITE_BUFFERED)))
        work->error = errno;
    if (work->writer) {
        write_start(work);
        write_rest(work, bookmark);
        mt_writer_close(work->writer);
    }
    int error = work->error;
    mt_cursor_free(&work->cursor);
    mt_live_set_free(&work->live);
    free(work->births.items);
    free(work->vacant.items);
    free(work);
    errno = error;
    return !error;
}
