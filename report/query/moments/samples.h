/* NVML's samples around any number of moments of one pass, and what they add to each. */
#pragma once

#include "report/index/replay.h"
#include "report/model/model.h"

typedef struct {
    bool exists, is_whole; /* a whole one has the process's own figure, and wins over any without */
    uint64_t time;
    int64_t process, used, free;
    int64_t accounted; /* when it was taken */
} mt_sample;

typedef struct {
    mt_sample before, after;
} mt_nearby_samples;

/* Start it zeroed; free its moments' items. */
typedef struct {
    mt_sample first, latest;
    MT_LIST(mt_nearby_samples) moments;
    size_t awaiting_any, awaiting_whole; /* the first moments with no such sample after them */
} mt_sample_watch;

/* What is on the card that no event explains. The fields are those of mt_moment. */
typedef struct {
    bool has_process;
    int64_t context, unexplained, card_free, other_processes;
} mt_remainder;

/* Call these two in the order of the trace. Moments are numbered from 0. */
void mt_watch_moment(mt_sample_watch *watch);
void mt_watch_sample(mt_sample_watch *watch, const mt_replay *replay, const mt_record *record);

/* Once the pass is over. */
mt_remainder mt_remainder_at(const mt_sample_watch *watch, size_t moment, uint64_t microseconds,
                             int64_t accounted, int64_t capacity);
