#include "trace/abridge/gauges.h"

typedef enum { NO_GAUGE, ONE_OF_ITS_TYPE, ONE_FOR_EACH_FIRST_FIELD } gauge_kind;

static gauge_kind kind_of(mt_record_type type) {
    switch (type) {
    case MT_RESERVED:
    case MT_POOL_RESERVED:
    case MT_PARAMETERS:
    case MT_HOST_PROCESS:
        return ONE_FOR_EACH_FIRST_FIELD;
    case MT_HOST_PINNED:
    case MT_HOST_SAMPLE:
    case MT_HOST_HEAP:
        return ONE_OF_ITS_TYPE;
    default:
        return NO_GAUGE;
    }
}

void mt_flush_gauges(mt_gauges *gauges, bool with_hosts, mt_record_sink *sink, void *owner) {
    size_t left = 0;
    for (const mt_record *each = gauges->waiting; each < gauges->waiting + gauges->count; each++) {
        if (with_hosts || !mt_is_about_host(each->type))
            sink(owner, each);
        else
            gauges->waiting[left++] = *each;
    }
    gauges->count = left;
}

/* Past the last if there is none. */
static mt_record *find_same(mt_gauges *gauges, const mt_record *record) {
    bool is_keyed = kind_of(record->type) == ONE_FOR_EACH_FIRST_FIELD;
    mt_record *same = gauges->waiting, *end = same + gauges->count;
    while (same < end && (same->type != record->type || (is_keyed && same->field[0] != record->field[0])))
        same++;
    return same;
}

void mt_drop_gauge(mt_gauges *gauges, const mt_record *record) {
    mt_record *same = find_same(gauges, record);
    if (same < gauges->waiting + gauges->count)
        *same = gauges->waiting[--gauges->count];
}

void mt_defer_gauge(mt_gauges *gauges, const mt_record *record, mt_record_sink *sink, void *owner) {
    if (kind_of(record->type) == NO_GAUGE)
        return;
    mt_record *same = find_same(gauges, record), *end = gauges->waiting + gauges->count;

    /* The time of a death is evidence. */
    bool is_gone = record->type == MT_HOST_PROCESS && !record->process.name;
    bool is_kill = record->type == MT_HOST_SAMPLE && record->host.oom_kills != gauges->oom_kills;
    if (is_kill)
        gauges->oom_kills = record->host.oom_kills;
    if (is_gone || is_kill || same == gauges->waiting + MT_MOST_GAUGES) {
        mt_flush_gauges(gauges, true, sink, owner);
        sink(owner, record);
        return;
    }
    *same = *record;
    gauges->count += same == end;
}
