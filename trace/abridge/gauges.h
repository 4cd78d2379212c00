/* Records that state a level, of which only the latest matters. In a gap they wait here. */
#pragma once

#include "trace/records.h"

#include <stddef.h>

enum { MT_MOST_GAUGES = 256 };

/* Start it zeroed. */
typedef struct {
    mt_record waiting[MT_MOST_GAUGES];
    size_t count;
    uint64_t oom_kills;
} mt_gauges;

typedef void mt_record_sink(void *owner, const mt_record *record);

/* Does nothing with any other record. One that cannot wait goes to the sink. */
void mt_defer_gauge(mt_gauges *gauges, const mt_record *record, mt_record_sink *sink, void *owner);

/* Forgets the one that this record would replace. */
void mt_drop_gauge(mt_gauges *gauges, const mt_record *record);

/* The host's can wait longer, since they come by the clock and not by the step. */
void mt_flush_gauges(mt_gauges *gauges, bool with_hosts, mt_record_sink *sink, void *owner);
