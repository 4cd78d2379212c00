#include "report/index/series.h"

enum { MOST_POINTS = 512, FINEST_BITS = 8 };

static uint64_t bucket_of(const mt_series *series, uint64_t time) {
    return time >> (FINEST_BITS + series->coarseness);
}

/* There must be room for one more. */
static void put(mt_series *series, mt_series_point point, const void *detail) {
    mt_series_point *last = series->points.count ? &series->points.items[series->points.count - 1] : NULL;
    bool is_new = !last || bucket_of(series, last->first_at) != bucket_of(series, point.first_at);
    bool is_higher = is_new || point.high > last->high;
    if (is_new) {
        series->points.items[series->points.count++] = point;
    } else {
        *last = (mt_series_point){last->first_at,
                                  is_higher ? point.high_at : last->high_at,
                                  point.last_at,
                                  is_higher ? point.high : last->high,
                                  point.low < last->low ? point.low : last->low,
                                  point.last};
    }
    if (is_higher && series->detail_size)
        memmove(series->details + (series->points.count - 1) * series->detail_size, detail,
                series->detail_size);
}

static void coarsen(mt_series *series) {
    size_t count = series->points.count;
    series->coarseness++;
    series->points.count = 0;
    for (size_t i = 0; i < count; i++)
        put(series, series->points.items[i], mt_detail_of(series, &series->points.items[i]));
}

void mt_series_add(mt_series *series, uint64_t time, int64_t value, const void *detail) {
    while (series->points.count == MOST_POINTS)
        coarsen(series);
    if (series->points.count == series->room) {
        series->room = series->room ? 4 * series->room : MOST_POINTS / 64;
        series->points.items = realloc(series->points.items, series->room * sizeof(mt_series_point));
        series->details = realloc(series->details, series->room * series->detail_size + 1);
        if (!series->points.items || !series->details)
            mt_out_of_memory();
    }
    uint64_t latest = series->points.count ? series->points.items[series->points.count - 1].last_at : 0;
    time = time > latest ? time : latest;
    put(series, (mt_series_point){time, time, time, value, value, value}, detail);
}

const mt_series_point *mt_series_point_at(const mt_series *series, uint64_t time) {
    size_t low = 0, high = series->points.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (series->points.items[middle].first_at <= time)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? &series->points.items[low - 1] : NULL;
}

const void *mt_detail_of(const mt_series *series, const mt_series_point *point) {
    return series->details + (size_t)(point - series->points.items) * series->detail_size;
}

int64_t mt_series_at(const mt_series *series, uint64_t time) {
    const mt_series_point *point = mt_series_point_at(series, time);
    return !point                   ? 0
           : time == point->high_at ? point->high
           : time >= point->last_at ? point->last
                                    : point->low;
}

static int64_t extreme(const mt_series *series, uint64_t from, uint64_t to, bool is_highest) {
    int64_t found = mt_series_at(series, from);
    for (size_t i = 0; i < series->points.count; i++) {
        const mt_series_point *point = &series->points.items[i];
        if (point->last_at >= from && point->first_at <= to &&
            (is_highest ? point->high > found : point->low < found))
            found = is_highest ? point->high : point->low;
    }
    return found;
}

int64_t mt_series_floor(const mt_series *series, uint64_t from, uint64_t to) {
    return extreme(series, from, to, false);
}

int64_t mt_series_ceiling(const mt_series *series, uint64_t from, uint64_t to) {
    return extreme(series, from, to, true);
}

void mt_series_free(mt_series *series) {
    free(series->points.items);
    free(series->details);
}
