/* A figure over time, in bounded memory: once it has too many points, each comes to stand for twice the time.
 * The highest and the lowest values are never lost. */
#pragma once

#include "base/keys.h"
#include "base/text.h"

typedef struct {
    uint64_t first_at, high_at, last_at;
    int64_t high, low, last;
} mt_series_point;

/* Start it zeroed, with the size of a detail if its values have any. */
typedef struct {
    size_t detail_size;
    MT_LIST(mt_series_point) points;
    char *details; /* of each point's highest value */
    size_t room;
    unsigned coarseness;
} mt_series;

/* In order of time. */
void mt_series_add(mt_series *series, uint64_t time, int64_t value, const void *detail);

/* The last point that begins by then; NULL if there is none. */
const mt_series_point *mt_series_point_at(const mt_series *series, uint64_t time);
const void *mt_detail_of(const mt_series *series, const mt_series_point *point);

/* These are 0 before the first point. */
int64_t mt_series_at(const mt_series *series, uint64_t time);
int64_t mt_series_floor(const mt_series *series, uint64_t from, uint64_t to);
int64_t mt_series_ceiling(const mt_series *series, uint64_t from, uint64_t to);

void mt_series_free(mt_series *series);
