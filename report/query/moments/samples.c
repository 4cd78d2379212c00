#include "report/query/moments/samples.h"

void mt_watch_moment(mt_sample_watch *watch) {
    MT_APPEND(watch->moments)->before = watch->latest;
}

void mt_watch_sample(mt_sample_watch *watch, const mt_replay *replay, const mt_record *record) {
    mt_sample sample = {true,
                        record->sample.gap == MT_SAMPLE_WHOLE,
                        record->time,
                        (int64_t)record->sample.process,
                        (int64_t)record->sample.used,
                        (int64_t)record->sample.free,
                        mt_accounted(&replay->totals[record->sample.device])};
    if (sample.is_whole && !watch->first.exists)
        watch->first = sample;
    if (sample.is_whole || !watch->latest.is_whole)
        watch->latest = sample;
    for (size_t i = sample.is_whole ? watch->awaiting_whole : watch->awaiting_any; i < watch->moments.count;
         i++)
        watch->moments.items[i].after = sample;
    watch->awaiting_any = watch->moments.count;
    if (sample.is_whole)
        watch->awaiting_whole = watch->moments.count;
}

static const mt_sample *nearest_of(const mt_nearby_samples *nearby, uint64_t microseconds) {
    const mt_sample *before = &nearby->before, *after = &nearby->after;
    if (!before->exists || !after->exists)
        return before->exists ? before : after;
    if (before->is_whole != after->is_whole)
        return before->is_whole ? before : after;
    return microseconds - before->time <= after->time - microseconds ? before : after;
}

static int64_t at_least_zero(int64_t bytes) {
    return bytes > 0 ? bytes : 0;
}

/* A sample is from another time, so only what events do not explain is taken from it. */
mt_remainder mt_remainder_at(const mt_sample_watch *watch, size_t moment, uint64_t microseconds,
                             int64_t accounted, int64_t capacity) {
    const mt_sample *nearest = nearest_of(&watch->moments.items[moment], microseconds);
    bool knows_card = nearest->used || nearest->free;
    mt_remainder remainder = {
        .has_process = watch->first.exists,
        .card_free = knows_card ? at_least_zero(nearest->free + nearest->accounted - accounted) : MT_UNKNOWN,
        .other_processes = MT_UNKNOWN,
    };
    if (!remainder.has_process)
        return remainder;
    remainder.context = nearest->process ? watch->first.process - watch->first.accounted : 0;
    remainder.unexplained = nearest->process - nearest->accounted - remainder.context;
    /* From CUDA's capacity, since NVML's "used" also counts what the driver keeps for itself. */
    if (knows_card && capacity != MT_UNKNOWN)
        remainder.other_processes = at_least_zero(capacity - nearest->free - nearest->process);
    return remainder;
}
