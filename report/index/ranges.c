#include "base/text.h"
#include "report/index/index.h"

/* A program may push at every step and never pop. */
enum { MOST_OPEN = 128 };

static bool is_pytorchs(const char *name) {
    static const char *const prefixes[] = {
        "Optimizer.",
        "enumerate(Data",
        "IterDataPipe",
        "DistributedDataParallel.",
        "DataParallel.",
        "FSDP::",
        "FullyShardedDataParallel.",
        "ProfilerStep#",
        "Torch-Compiled Region",
        "TorchDynamo",
        "Pregraph bytecode",
        "AOTDispatcher",
        "## Call CompiledFxGraph",
        "CompiledFunction",
        "nccl:",
        "gloo:",
        "torch.distributed.",
        "torch/distributed/",
    };
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (mt_starts_with(name, prefixes[i]))
            return true;
    return mt_ends_with(name, "(dynamo_timed)");
}

static bool is_frameworks(const char *name) {
    static const char *const prefixes[] = {
        "vgpu:",
#define NAMES_RANGES(prefix) prefix,
#include "base/frameworks/all.def"
    };
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (mt_starts_with(name, prefixes[i]))
            return true;
    return false;
}

static void close_range(mt_index *index, size_t at, const mt_record *event, bool is_dropped) {
    mt_ranges *ranges = &index->ranges;
    mt_open_range *closed = &ranges->open.items[at];
    if (closed->name) {
        mt_range_instance *row = &ranges->all.items[closed->row];
        row->ended = index->rows.events;
        row->ended_at = event->time;
        row->is_dropped = is_dropped;
    }
    memmove(closed, closed + 1, (--ranges->open.count - at) * sizeof *closed);
}

static void begin_range(mt_index *index, const mt_live_set *live, const mt_record *event) {
    mt_ranges *ranges = &index->ranges;
    mt_open_range range = {event->range.name, event->range.thread, event->range.track, ranges->all.count};
    if (range.track && is_frameworks(mt_string(index->trace.reader, range.name)))
        range.name = 0; /* It keeps its place, since an NVTX end has no name to tell whose it is. */
    if (ranges->open.count == MOST_OPEN)
        close_range(index, 0, event, true);
    *MT_APPEND(ranges->open) = range;
    if (!range.name)
        return;
    uint64_t now = index->rows.events;
    *MT_ADD_ROW(&index->tables, ranges->all) = (mt_range_instance){
        now, MT_NEVER, event->time, 0, range.thread, range.track, .name = (uint32_t)range.name};
    mt_range_use *use = MT_ROW(ranges->uses, ranges->names, range.name);
    *use = (mt_range_use){range.name, use->count + 1, use->count ? use->first : now + 1};
    mt_add_range_to_devices(index, live, range.name);
}

/* A record_function range may end on another thread, so its name is what pairs it. */
static void end_range(mt_index *index, const mt_record *event) {
    const mt_reader *reader = index->trace.reader;
    const __typeof__(event->range) *range = &event->range;
    size_t match = SIZE_MAX;
    for (size_t i = 0; i < index->ranges.open.count; i++) {
        const mt_open_range *each = &index->ranges.open.items[i];
        bool is_alike =
            each->track == range->track &&
            (range->track || strcmp(mt_string(reader, each->name), mt_string(reader, range->name)) == 0);
        if (is_alike && (each->thread == range->thread || (!range->track && match == SIZE_MAX)))
            match = i;
    }
    if (match != SIZE_MAX)
        close_range(index, match, event, false);
}

void mt_drop_open_ranges(mt_index *index) {
    while (index->ranges.open.count > 0)
        close_range(index, 0, &(mt_record){.time = index->rows.microseconds}, true);
}

void mt_add_to_ranges(mt_index *index, const mt_live_set *live, const mt_record *event) {
    if ((event->type != MT_RANGE_BEGIN && event->type != MT_RANGE_END) ||
        (!event->range.track && is_pytorchs(mt_string(index->trace.reader, event->range.name))))
        return;
    if (event->type == MT_RANGE_BEGIN)
        begin_range(index, live, event);
    else
        end_range(index, event);
}

/* Backward runs on threads of its own, for the one that called it. */
uint32_t mt_range_around(const mt_ranges *ranges, const mt_context *context) {
    for (size_t i = ranges->open.count; i-- > 0;) {
        const mt_open_range *range = &ranges->open.items[i];
        if (range->name &&
            (!range->thread || range->thread == context->thread || context->flags & MT_CONTEXT_IN_BACKWARD))
            return (uint32_t)range->name;
    }
    return 0;
}

void mt_ranges_free(mt_ranges *ranges) {
    free(ranges->open.items);
    free(ranges->uses.items);
    mt_keys_free(&ranges->names);
}
