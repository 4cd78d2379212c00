#include "tools/fit/enough.h"

#include "base/clock.h"
#include "report/query/verdicts/rise.h"
#include "report/query/verdicts/status.h"
#include "report/runs/run.h"

/* A job that skips each batch that does not fit would never make a step. */
enum { MOST_OOMS = 64 };

/* How long to go on after the first step: in any case, for what is worth a wait, and for what must run. */
enum { CHEAP_SECONDS = 3, LINGERING_SECONDS = 60, AWAITING_SECONDS = 120 };

typedef struct {
    bool is_any_past, is_any_far_past, is_any_behind, is_stuck, has_fresh_oom;
    bool has_begun, lacks_update, awaits, lingers, is_rising, is_doomed;
} standing;

static uint64_t wanted_of(const mt_dry_run *dry_run, const mt_progress *progress) {
    return progress->counts_calls ? dry_run->calls : dry_run->steps;
}

static bool is_past_last_step(const mt_dry_run *dry_run, const mt_progress *progress) {
    return progress->finished + progress->has_next_begun > wanted_of(dry_run, progress);
}

static void add_device(const mt_dry_run *dry_run, mt_index *index, unsigned device, const mt_status *status,
                       standing *all) {
    const mt_device_facts *facts = index->devices.facts[device];
    const mt_timeline *timeline = mt_timeline_of(index, device);
    all->has_fresh_oom |=
        facts->ooms.count > 0 && mt_span_of(timeline, MT_LAST(facts->ooms)->event)->step >= timeline->steps;
    mt_rise rise = mt_rise_of(index, device);
    int64_t left = timeline->source == MT_STEPS_BY_MODULE ? status->tokens : status->left;
    if (!rise.rate)
        return;
    all->is_rising |= !rise.is_sure || left != MT_UNKNOWN || !dry_run->machine.overdraws;
    all->is_doomed |= rise.is_sure && timeline->source == MT_STEPS_BY_MODULE && left != MT_UNKNOWN &&
                      (double)rise.top + (double)rise.rate * (double)left > (double)dry_run->machine.capacity;
}

static void add_trace(const mt_dry_run *dry_run, mt_follower *follower, const char *trace, standing *all) {
    mt_progress progress = mt_progress_of(follower, trace);
    all->is_any_past |= is_past_last_step(dry_run, &progress);
    all->is_any_far_past |= progress.finished > 2 * wanted_of(dry_run, &progress) + MOST_OOMS;
    all->is_any_behind |= progress.uses_gpu && !is_past_last_step(dry_run, &progress);
    all->is_stuck |= progress.ooms >= MOST_OOMS;
    if (!progress.index || dry_run->has_chosen_steps)
        return;
    const mt_timeline *timeline = mt_main_timeline(progress.index);
    mt_status status = mt_status_of(progress.index);
    all->has_begun |= timeline->steps > 0;
    all->lacks_update |= status.awaits.count > 0 && timeline->source != MT_STEPS_BY_OPTIMIZER;
    if (!mt_has_exited(progress.index->trace.reader)) {
        all->awaits |= status.awaits.count > 0;
        all->lingers |= status.lingers || status.tokens != MT_UNKNOWN;
    }
    for (unsigned device = 0; device < MT_HOST_DEVICE; device++)
        if (progress.index->devices.facts[device])
            add_device(dry_run, progress.index, device, &status, all);
    mt_status_free(&status);
}

bool mt_has_seen_enough(mt_dry_run *dry_run, mt_watch *watch) {
    mt_paths traces = {0};
    mt_traces_in(dry_run->folder, &traces);
    standing all = {0};
    MT_EACH(trace, traces)
        add_trace(dry_run, &watch->follower, *trace, &all);
    free(traces.items);
    /* A process that holds tensors but makes no step may be a slow rank, or a helper. The others wait for it
     * a while. */
    bool has_least = (all.is_any_past && !all.is_any_behind) || all.is_any_far_past;
    if (all.is_stuck || dry_run->has_chosen_steps)
        return all.is_stuck || has_least;
    if (all.has_begun && !watch->first_step_at)
        watch->first_step_at = mt_microseconds();
    uint64_t seconds = all.has_begun ? (mt_microseconds() - watch->first_step_at) / 1000000 : 0;
    uint64_t due = all.awaits || all.has_fresh_oom ? AWAITING_SECONDS
                   : all.lingers || all.is_rising  ? LINGERING_SECONDS
                   : dry_run->machine.overdraws    ? 0
                                                   : CHEAP_SECONDS;
    dry_run->outcome.was_rising = all.is_rising;
    return (all.is_doomed && !all.awaits && !all.has_fresh_oom) ||
           ((has_least || all.lacks_update) && seconds >= due);
}

/* What came after the last whole step may be the peak, as in an evaluation. */
static bool is_rest_idle(mt_index *index, uint64_t steps) {
    for (unsigned device = 0; device < MT_HOST_DEVICE; device++) {
        const mt_device_facts *facts = index->devices.facts[device];
        if (facts && mt_span_at(mt_timeline_of(index, device), facts->peak.position)->step > steps)
            return false;
    }
    return true;
}

bool mt_cut_traces(const mt_dry_run *dry_run, mt_watch *watch, bool was_stopped) {
    mt_paths traces = {0};
    mt_traces_in(dry_run->folder, &traces);
    bool was_cut = false;
    MT_EACH(trace, traces) {
        mt_progress progress = mt_progress_of(&watch->follower, *trace);
        if (!is_past_last_step(dry_run, &progress))
            continue;
        if (dry_run->has_chosen_steps)
            mt_keep_steps(&watch->follower, *trace, wanted_of(dry_run, &progress), false);
        else if (was_stopped && is_rest_idle(progress.index, progress.finished - 1))
            mt_keep_steps(&watch->follower, *trace,
                          mt_larger(progress.finished - 1, wanted_of(dry_run, &progress)), true);
        was_cut = true;
    }
    free(traces.items);
    return was_cut && dry_run->has_chosen_steps;
}
