#include "report/query/timelines/history.h"

#include "report/index/revisit.h"
#include "report/query/moments/samples.h"
#include "report/query/roles.h"
#include "report/query/timelines/bookmarks.h"
#include "report/query/timelines/groups.h"
#include "report/query/timelines/thinning.h"

typedef struct {
    const mt_trace *trace;
    const mt_timeline *timeline;
    const mt_hindsight *hindsight;
    mt_history *history;
    mt_grouper *grouper; /* NULL if no groups are wanted */
    mt_sample_watch samples;
} pass;

static void on_event(void *owner, const mt_replay *replay, const mt_event *event) {
    (void)event;
    pass *through = owner;
    size_t next = through->samples.moments.count;
    if (next < through->history->points.count &&
        through->history->points.items[next].position == replay->position)
        mt_watch_moment(&through->samples);
}

static void on_sample(void *owner, const mt_replay *replay, const mt_record *sample) {
    mt_watch_sample(&((pass *)owner)->samples, replay, sample);
}

/* Until the pass is over, a point's roles hold their change since the point before. */
static void on_life(void *owner, mt_life *life) {
    pass *through = owner;
    mt_history *history = through->history;
    size_t first = mt_point_from(history, life->since + 1), last = mt_point_from(history, life->until + 1);
    if (first >= last)
        return;
    mt_assign_role(through->trace, through->timeline, through->hindsight, life);
    history->points.items[first].roles[life->role] += (int64_t)life->size;
    if (last < history->points.count)
        history->points.items[last].roles[life->role] -= (int64_t)life->size;
    if (through->grouper)
        mt_add_to_group(through->grouper, life, first, last);
}

static void complete_points(const pass *through) {
    for (size_t i = 1; i < through->samples.moments.count; i++) {
        mt_point *point = &through->history->points.items[i];
        for (mt_role role = 0; role < MT_ROLES; role++)
            point->roles[role] += point[-1].roles[role];
        mt_remainder remainder =
            mt_remainder_at(&through->samples, i, point->microseconds, point->accounted, MT_UNKNOWN);
        point->context = remainder.context;
        point->unexplained = remainder.unexplained;
    }
    /* A gap lacks the tensors that came and went within it. */
    for (size_t i = 1; i < through->samples.moments.count; i++) {
        mt_point *point = &through->history->points.items[i];
        int64_t lacking = point->allocated;
        for (mt_role role = 0; role < MT_ROLES; role++)
            lacking -= point->roles[role];
        point->roles[MT_TEMPORARIES] += point->is_summary ? lacking : 0;
    }
}

static mt_read_status fill_points(pass *through, unsigned device, const mt_history_budget *budget) {
    through->grouper = budget->groups ? mt_grouper_begin(through->trace, through->history) : NULL;
    mt_watch_moment(&through->samples); /* The empty start. */
    const mt_life_listener listener = {through, on_event, on_sample, on_life};
    mt_read_status status = mt_follow_lives(through->trace, through->timeline, device, &listener, NULL);
    complete_points(through);
    free(through->samples.moments.items);
    if (through->grouper)
        mt_grouper_end(through->grouper, budget->groups, budget->with_native);
    return status;
}

static mt_read_status build(const mt_trace *trace, const mt_survey *survey, mt_gpu *gpu, void *argument) {
    const mt_history_budget *budget = argument;
    mt_history *history = gpu->history;
    if (gpu->has_moment)
        *MT_APPEND(history->bookmarks) = (mt_bookmark){gpu->moment.name, gpu->moment.position, 0};
    if (budget->points > 0)
        mt_add_bookmarks(trace, survey, gpu, history);
    mt_hindsight hindsight;
    mt_read_status status = mt_choose_points(trace, survey, gpu->device, budget->points, history, &hindsight);
    if (status == MT_READ_OK)
        status = fill_points(&(pass){trace, &survey->timeline, &hindsight, .history = history}, gpu->device,
                             budget);
    mt_hindsight_free(&hindsight);
    return status;
}

mt_error mt_add_history(mt_gpu *gpu, mt_history_budget budget) {
    mt_history_free(gpu->history);
    gpu->history = mt_allocate(1, sizeof *gpu->history);
    return mt_revisit(gpu, build, &budget);
}
