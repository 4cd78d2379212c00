#include "report/index/ranges.h"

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

static mt_open_range close_range(mt_open_ranges *open, size_t at) {
    mt_open_range closed = open->items[at];
    memmove(open->items + at, open->items + at + 1, (--open->count - at) * sizeof *open->items);
    return closed;
}

mt_open_range mt_follow_range(mt_open_ranges *open, const mt_reader *reader, const mt_record *record) {
    mt_open_range range = {record->range.name, record->range.thread, record->range.track, record->time};
    if (!range.track && is_pytorchs(mt_string(reader, range.name)))
        return (mt_open_range){0};
    if (record->type == MT_RANGE_BEGIN) {
        if (range.track && is_frameworks(mt_string(reader, range.name)))
            range.name = 0; /* It keeps its place, since an end has no name to tell whose it is. */
        if (open->count == MOST_OPEN)
            close_range(open, 0);
        *MT_APPEND(*open) = range;
        return range;
    }
    /* A record_function range may end on another thread, so its name is what pairs it. */
    size_t match = SIZE_MAX;
    for (size_t i = 0; i < open->count; i++) {
        const mt_open_range *each = &open->items[i];
        bool is_alike =
            each->track == range.track &&
            (range.track || strcmp(mt_string(reader, each->name), mt_string(reader, range.name)) == 0);
        if (is_alike && (each->thread == range.thread || (!range.track && match == SIZE_MAX)))
            match = i;
    }
    return match == SIZE_MAX ? (mt_open_range){0} : close_range(open, match);
}

/* Backward runs on threads of its own, for the one that called it. */
uint64_t mt_range_around(const mt_open_ranges *open, const mt_context *context) {
    for (size_t i = open->count; i-- > 0;) {
        const mt_open_range *range = &open->items[i];
        if (range->name &&
            (!range->thread || range->thread == context->thread || context->flags & MT_CONTEXT_IN_BACKWARD))
            return range->name;
    }
    return 0;
}
