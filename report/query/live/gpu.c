#include "report/query/live/gpu.h"

#include "report/query/holders.h"
#include "report/query/live/recent_steps.h"
#include "report/query/moments/state.h"
#include "report/query/symbols/sites.h"

/* How far back the statistics of each site reach. A KV cache shows in its third step. */
enum { STEPS_STUDIED = 3, MOST_EVENTS_STUDIED = 1 << 17 };

static void describe_device(const mt_query *query, mt_live_gpu *gpu) {
    const mt_reader *reader = query->trace->reader;
    gpu->rank = mt_number_property(reader, "rank", 0);
    gpu->pid = mt_number_property(reader, "pid", MT_UNKNOWN);
    gpu->device = query->device;
    gpu->is_virtual = mt_property(reader, "virtual") && query->device != MT_HOST_DEVICE;
    gpu->has_lost_events = query->index->ending.lost_events > 0;
    mt_device device = mt_latest_device(query->trace, gpu->device);
    gpu->name = mt_text_of(reader, device.name);
    gpu->capacity = device.capacity ? (int64_t)device.capacity : MT_UNKNOWN;
}

static void describe_last_oom(const mt_query *query, mt_live_gpu *gpu) {
    const mt_oom_row *row = MT_LAST(query->facts->ooms);
    const mt_context_traits *context = &query->trace->contexts[row->context];
    const mt_span *span = mt_span_of(query->timeline, row->event);
    gpu->last_oom = (mt_oom){.request = (int64_t)mt_smaller(row->size, INT64_MAX),
                             .step = span->step,
                             .phase = context->recomputes ? MT_PHASE_RECOMPUTE
                                      : span->is_left_out ? mt_likely_phase(context)
                                                          : span->phase,
                             .site = mt_site_of(query->trace->reader, context->facts),
                             .caught = mt_was_oom_caught(query, row)};
}

static mt_outlook outlook_of(const mt_query *query, const mt_live_gpu *gpu) {
    mt_outlook outlook = {query->device == MT_HOST_DEVICE ? 0 : mt_recent_rise(query, gpu), MT_UNKNOWN};
    if (outlook.rate == 0 || gpu->capacity <= 0 || gpu->recent.count == 0)
        return outlook;
    const mt_totals *totals = &query->facts->last;
    mt_remainder rest = mt_remainder_at(query, query->timeline->end, query->index->rows.microseconds,
                                        mt_accounted(totals), gpu->capacity);
    int64_t room = gpu->capacity - gpu->recent.items->bytes - totals->libraries - rest.context -
                   mt_higher(rest.other_processes, 0);
    outlook.steps_left = mt_higher(room, 0) / outlook.rate + 1;
    return outlook;
}

void mt_update_live_gpu(const mt_query *query, mt_live_gpu *gpu) {
    const mt_device_facts *facts = query->facts;
    describe_device(query, gpu);
    gpu->steps = query->timeline->steps;
    gpu->allocated = facts->last.allocated;
    gpu->reserved = facts->last.allocated + mt_cache_of(&facts->last);
    gpu->max_allocated = facts->peak.bytes;
    mt_list_recent_steps(query, gpu);
    gpu->outlook = outlook_of(query, gpu);
    gpu->oom_count = facts->ooms.count;
    if (gpu->oom_count > 0)
        describe_last_oom(query, gpu);
}

/* Unlike a report's rows these have no autograd node, which would take PyTorch's symbols to find. */
static mt_site_rows sum_sites(const mt_reader *reader, const mt_allocations *live) {
    mt_site_rows rows = {0};
    MT_LIST(mt_site) known = {0}; /* by stack */
    mt_keys stacks = {0}, sites = {0};
    MT_EACH(tensor, *live) {
        const mt_context *context = tensor->context->facts;
        const uint64_t stack[] = {context->python, context->backward_caller, context->native,
                                  context->flags & MT_CONTEXT_BEFORE_ATTACH};
        size_t count = known.count;
        mt_site *site = MT_ROW(known, stacks, stack);
        if (known.count > count)
            *site = mt_site_of(reader, context);
        mt_site_row *row = MT_ROW(rows, sites, *site);
        row->site = *site;
        row->bytes += tensor->bytes;
        row->roles[tensor->role] += tensor->bytes;
    }
    free(known.items);
    mt_keys_free(&stacks);
    mt_keys_free(&sites);
    MT_SORT(rows, mt_largest_first);
    return rows;
}

static mt_moment totals_at(const mt_query *query, uint64_t position, int64_t capacity) {
    mt_changes changes = mt_changes_of(query->index, query->device);
    mt_seek(&changes, position);
    const mt_span *span = mt_span_at(query->timeline, position);
    mt_remainder rest =
        mt_remainder_at(query, position, changes.microseconds, mt_accounted(&changes.totals), capacity);
    return (mt_moment){.position = position,
                       .step = span->step,
                       .phase =
                           mt_is_recomputing_at(query->index, position) ? MT_PHASE_RECOMPUTE : span->phase,
                       .allocated = changes.totals.allocated,
                       .cache = mt_cache_of(&changes.totals),
                       .libraries = changes.totals.libraries,
                       .context = rest.context,
                       .unexplained = rest.unexplained,
                       .other_processes = rest.other_processes};
}

static void forget_breakdown(mt_live_gpu *gpu) {
    mt_moment_free(&gpu->peak);
    free(gpu->holders.items);
    gpu->holders = (mt_holders){0};
}

void mt_break_down_latest_peak(mt_query *query, mt_long_lived *known, bool with_sites, mt_live_gpu *gpu) {
    uint64_t position = mt_latest_peak(query);
    forget_breakdown(gpu);
    gpu->peak = totals_at(query, position, gpu->capacity);
    query->studies_from = mt_larger(mt_start_of_step(query->timeline, mt_less(gpu->peak.step, STEPS_STUDIED)),
                                    mt_less(query->index->rows.events, MOST_EVENTS_STUDIED));
    mt_allocations live = mt_allocations_at_later(query, position, known);
    MT_EACH(tensor, live)
        gpu->peak.roles[tensor->role] += tensor->bytes;
    gpu->rate_of_state = mt_rate_of_state(&live, gpu->peak.step);
    gpu->outlook = outlook_of(query, gpu);
    gpu->has_sites = with_sites;
    if (with_sites)
        gpu->peak.sites = sum_sites(query->trace->reader, &live);
    if (with_sites && query->index->searches.held.count > 0)
        gpu->holders = mt_holders_of(query, &live, position);
    free(live.items);
}

void mt_live_gpu_free(mt_live_gpu *gpu) {
    forget_breakdown(gpu);
    free(gpu->recent.items);
}
