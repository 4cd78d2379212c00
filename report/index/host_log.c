#include "report/index/index.h"
#include "report/runs/run.h"

enum { STEP_ENDS_KEPT = 64 };

void mt_begin_host_log(mt_index *index) {
    const mt_reader *reader = index->trace.reader;
    index->host = (mt_host_log){
        index,
        &index->ending,
        .began_at = (uint64_t)mt_number_property(reader, "unix_microseconds", 0) % (UINT64_C(1) << 56),
        .cgroup = mt_intern(mt_property(reader, "cgroup")),
        .cgroup_inode = (uint64_t)mt_number_property(reader, "cgroup_inode", 0),
        .samples.detail_size = sizeof(mt_host_sample),
    };
}

static void count(mt_host_log *log, uint64_t time, uint64_t kind, int64_t change) {
    const int64_t *bytes = log->bytes;
    log->bytes[kind] += change;
    mt_series_add(&log->tensors, time,
                  bytes[MT_HOST_PRIVATE] + bytes[MT_HOST_SHARED] + bytes[MT_HOST_PINNED_BLOCK], NULL);
    if (kind == MT_HOST_PRIVATE || kind == MT_HOST_SHARED)
        mt_series_add(kind == MT_HOST_PRIVATE ? &log->private_tensors : &log->shared_tensors, time,
                      bytes[kind], NULL);
}

static void note_pinned_block(mt_host_log *log, const mt_record *record) {
    const __typeof__(record->alloc) *alloc = &record->alloc;
    mt_pinned_block *block = MT_ROW(log->pinned_blocks, log->pinned_addresses, alloc->address);
    if ((int64_t)alloc->size != block->granted || (int64_t)alloc->asked > block->asked)
        *block = (mt_pinned_block){(int64_t)alloc->asked, (int64_t)alloc->size, (uint32_t)alloc->context,
                                   (uint32_t)alloc->creator, (uint32_t)alloc->serial};
}

static void note_process(mt_host_log *log, uint64_t time, const mt_record *record) {
    size_t *place = MT_ROW(log->latest_with_pid, log->pids, record->process.pid);
    if (!*place || log->processes.items[*place - 1].gone_at) {
        *MT_APPEND(log->processes) =
            (mt_process_log){(int64_t)record->process.pid, (int64_t)record->process.parent, .name = ""};
        *place = log->processes.count;
    }
    mt_process_log *process = &log->processes.items[*place - 1];
    if (!record->process.name) {
        process->gone_at = time;
        return;
    }
    const char *name = mt_string(log->index->trace.reader, record->process.name);
    process->name = strcmp(name, process->name) == 0 ? process->name : mt_intern(name);
    mt_series_add(&process->private_bytes, time, (int64_t)record->process.private_bytes, NULL);
}

static void note_sample(mt_host_log *log, uint64_t time, const mt_host_sample *sample) {
    mt_series_add(&log->samples, time, (int64_t)mt_host_total(sample), sample);
    if (log->oom_kills.points.count == 0 || (int64_t)sample->oom_kills != mt_series_at(&log->oom_kills, time))
        mt_series_add(&log->oom_kills, time, (int64_t)sample->oom_kills, NULL);
}

/* An origin comes soon after its block, but other threads' blocks may come between. */
static void note_origin(mt_host_log *log, const mt_record *record) {
    enum { FARTHEST = 64 };
    for (size_t back = 1; back <= log->shared_blocks.count && back <= FARTHEST; back++) {
        mt_shared_block *block = &log->shared_blocks.items[log->shared_blocks.count - back];
        if (block->address == record->alloc.address) {
            block->context = (uint32_t)record->alloc.context;
            block->shape = (uint32_t)record->alloc.shape;
            return;
        }
    }
}

void mt_add_to_host_log(mt_index *index, const mt_record *record) {
    mt_host_log *log = &index->host;
    const __typeof__(record->alloc) *alloc = &record->alloc;
    uint64_t time = index->ending.last_sign = log->began_at + record->time;
    switch (record->type) {
    case MT_HOST_ALLOC:
        count(log, time, record->alloc.kind, (int64_t)record->alloc.size);
        if (record->alloc.kind == MT_HOST_PINNED_BLOCK)
            note_pinned_block(log, record);
        else if (alloc->kind == MT_HOST_SHARED && alloc->creator)
            *MT_ADD_ROW(&index->tables, log->shared_blocks) =
                (mt_shared_block){time,
                                  alloc->address,
                                  alloc->size,
                                  (uint32_t)alloc->creator,
                                  (uint32_t)alloc->serial,
                                  .context = (uint32_t)alloc->context};
        break;
    case MT_HOST_ORIGIN:
        if (record->alloc.kind == MT_HOST_PINNED_BLOCK)
            note_pinned_block(log, record);
        else
            note_origin(log, record);
        break;
    case MT_HOST_HEAP:
        mt_series_add(&log->free_in_heap, time, (int64_t)record->heap.free_bytes, NULL);
        break;
    case MT_HOST_FREE:
        count(log, time, record->host_free.kind, -(int64_t)record->host_free.size);
        break;
    case MT_HOST_PINNED:
        for (size_t place = 0; place < MT_PINNED_PLACES; place++)
            if ((int64_t)record->field[place] != mt_series_at(&log->pinned[place], time))
                mt_series_add(&log->pinned[place], time, (int64_t)record->field[place], NULL);
        break;
    case MT_HOST_PROCESS:
        note_process(log, time, record);
        break;
    case MT_HOST_SAMPLE:
        note_sample(log, time, &record->host);
        break;
    default:
        break;
    }
}

static bool has_loader_frame(const mt_reader *reader) {
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_PYTHON_FRAME); id++) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        if (strcmp(mt_string(reader, frame->function), MT_LOADER_FUNCTION) == 0 &&
            mt_ends_with(mt_string(reader, frame->file), MT_LOADER_FILE))
            return true;
    }
    return false;
}

static void keep_step_ends(mt_host_log *log, const mt_timeline *timeline) {
    uint64_t last = MT_LAST(timeline->spans)->step, stride = last / STEP_ENDS_KEPT + 1;
    for (uint64_t wanted = 1;;) {
        size_t next = MT_COUNT_BELOW(timeline->spans, step, wanted + 1);
        if (next == timeline->spans.count)
            return;
        uint64_t step = next ? timeline->spans.items[next - 1].step : 0;
        if (step < wanted) { /* That step is in a gap. */
            wanted = timeline->spans.items[next].step;
            continue;
        }
        *MT_APPEND(log->step_ends) =
            (mt_step_end){step, log->began_at + timeline->spans.items[next].microseconds};
        wanted =
            step < 2 ? step + 1 : mt_smaller((step / stride + 1) * stride, mt_larger(last - 1, step + 1));
        if (!log->index->pass) /* A growing index is asked again and again, for much the same pages. */
            mt_shed(timeline->tables);
    }
}

static void sum_rounding(mt_host_log *log) {
    mt_rounding *sum = &log->rounding;
    MT_EACH(block, log->pinned_blocks) {
        /* Any other size is a first request's own, above pinned_max_round_threshold_mb. */
        bool is_power_of_two = (block->granted & (block->granted - 1)) == 0;
        if (block->asked == 0 || block->asked > block->granted || !is_power_of_two)
            continue;
        sum->lost_in_large += block->asked > 1 << 20 ? block->granted - block->asked : 0;
        if (sum->blocks++ == 0 || block->granted - block->asked > sum->worst_granted - sum->worst_asked)
            *sum =
                (mt_rounding){sum->asked,     sum->granted,   block->asked,  block->granted,    sum->blocks,
                              block->context, block->creator, block->serial, sum->lost_in_large};
        sum->asked += block->asked;
        sum->granted += block->granted;
    }
}

void mt_describe_host_log(mt_index *index) {
    const mt_reader *reader = index->trace.reader;
    const mt_timeline *timeline = mt_main_timeline(index);
    const char *ancestors = mt_property(reader, "ancestors");
    mt_host_log *log = &index->host;
    log->hostname = mt_intern(mt_property(reader, "hostname"));
    log->torch = mt_intern(mt_property(reader, "torch"));
    log->allocator_settings = mt_intern(mt_property(reader, "allocator_settings"));
    log->pid = mt_number_property(reader, "pid", MT_UNKNOWN);
    log->parent = mt_number_property(reader, "parent", MT_UNKNOWN);
    log->rank = mt_number_property(reader, "rank", 0);
    log->world_size = mt_number_property(reader, "world_size", MT_UNKNOWN);
    log->root = mt_number_property(reader, "root", MT_UNKNOWN);
    log->process_start = mt_number_property(reader, "process_start", 0);
    log->threshold = mt_number_property(reader, "host_threshold", MT_UNKNOWN);
    log->first_oom_kills = (uint64_t)mt_number_property(reader, "oom_kills", 0);
    log->ancestors = mt_intern(ancestors ? ancestors : mt_property(reader, "parent"));
    log->is_worker = mt_is_of_worker(reader);
    log->began_as_worker = mt_number_property(reader, "began_as_worker", 0) != 0;
    log->is_attached = index->trace.kind.is_attached;
    log->has_blocks = index->trace.has_host_blocks;
    log->has_allocator = mt_has_allocator(&index->trace, MT_HOST_DEVICE);
    log->trains = timeline->source == MT_STEPS_BY_OPTIMIZER || timeline->source == MT_STEPS_BY_BACKWARD;
    log->steps = timeline->steps;
    log->alive_until = index->ending.how == MT_STILL_RUNNING ? MT_NEVER : index->ending.last_sign;
    log->step_ends.count = 0;
    keep_step_ends(log, timeline);
}

void mt_complete_host_log(mt_index *index) {
    mt_describe_host_log(index);
    index->host.is_loader = has_loader_frame(index->trace.reader);
    sum_rounding(&index->host);
}

void mt_host_log_free(mt_host_log *log) {
    mt_series_free(&log->tensors);
    mt_series_free(&log->private_tensors);
    mt_series_free(&log->shared_tensors);
    mt_series_free(&log->free_in_heap);
    for (size_t place = 0; place < MT_PINNED_PLACES; place++)
        mt_series_free(&log->pinned[place]);
    mt_series_free(&log->samples);
    mt_series_free(&log->oom_kills);
    for (size_t i = 0; i < log->processes.count; i++)
        mt_series_free(&log->processes.items[i].private_bytes);
    free(log->processes.items);
    free(log->step_ends.items);
    free(log->pinned_blocks.items);
    free(log->latest_with_pid.items);
    mt_keys_free(&log->pinned_addresses);
    mt_keys_free(&log->pids);
}
