#include "report/findings/peak_window/extents.h"

/* In events, to either side of a peak. A step of Llama-70B has under 20,000. */
enum { LONGEST_REACH = 1 << 16 };

/* Besides the phases: forward passes with no backward pass, and the longest, which may hide such a pass. */
enum { FORWARD_ALONE = MT_PHASES, LONGEST_FORWARD, FIRST_MODEL };

/* And the highest call of each of a few models in inference, such as a denoiser beside its decoder. */
enum { MOST_MODELS = 4, CLASSES = FIRST_MODEL + MOST_MODELS };

static void note_model(mt_peak *best, uint32_t *models, uint32_t model, mt_peak peak) {
    size_t place = 0;
    for (size_t i = 1; i < MOST_MODELS && models[place] != model; i++)
        place = models[i] == model || best[i].bytes < best[place].bytes ? i : place;
    if (peak.bytes >= best[place].bytes) {
        best[place] = peak;
        models[place] = model;
    }
}

static bool leads_to_backward(const mt_timeline *timeline, const mt_span *span) {
    return span->phase == MT_PHASE_FORWARD && span < MT_LAST(timeline->spans) &&
           span[1].phase == MT_PHASE_BACKWARD;
}

/* A forward pass and its backward pass go together. */
static void add_around(mt_extents *extents, const mt_timeline *timeline, uint64_t position) {
    const mt_span *span = mt_span_at(timeline, position);
    uint64_t from =
        span > timeline->spans.items && leads_to_backward(timeline, span - 1) ? span[-1].start : span->start;
    uint64_t to = leads_to_backward(timeline, span) ? span[1].end : span->end;
    *MT_APPEND(extents->list) = (mt_extent){mt_larger(from, mt_less(position, LONGEST_REACH)),
                                            mt_smaller(to, position + LONGEST_REACH), 0};
}

static int by_start(const void *a, const void *b) {
    return mt_compare(((const mt_extent *)a)->from, ((const mt_extent *)b)->from);
}

static void join_and_number(mt_extents *extents) {
    MT_SORT(extents->list, by_start);
    mt_extent *last = extents->list.items;
    for (const mt_extent *next = last + 1; next < extents->list.items + extents->list.count; next++) {
        if (next->from > last->to + 1)
            *++last = *next;
        else
            last->to = mt_larger(last->to, next->to);
    }
    extents->list.count = (size_t)(last - extents->list.items) + 1;
    MT_EACH(extent, extents->list) {
        extent->first_slot = extents->slots;
        extents->slots += extent->to - extent->from + 1;
    }
}

mt_extents mt_choose_extents(const mt_query *query) {
    const mt_timeline *timeline = query->timeline;
    const mt_span *span = timeline->spans.items;
    mt_peak best[CLASSES] = {0};
    uint32_t models[MOST_MODELS] = {0};
    const mt_stretch *stretch = query->index->stretches.list.items;
    MT_EACH_IN_TABLE(peak, timeline->tables, query->facts->phase_peaks) {
        mt_note_use(timeline->tables, sizeof *span);
        span = mt_span_from(timeline, span, peak->position - 1);
        bool is_forward = span->phase == MT_PHASE_FORWARD;
        mt_peak *own = &best[is_forward && !leads_to_backward(timeline, span) ? FORWARD_ALONE : span->phase];
        *own = peak->bytes >= own->bytes ? *peak : *own;
        while (span->phase == MT_PHASE_EVAL && stretch < MT_LAST(query->index->stretches.list) &&
               stretch[1].start < peak->position) {
            mt_note_use(timeline->tables, sizeof *stretch);
            stretch++;
        }
        if (span->phase == MT_PHASE_EVAL)
            note_model(best + FIRST_MODEL, models, stretch->module, *peak);
        if (is_forward && (int64_t)(span->end - span->start) >= best[LONGEST_FORWARD].bytes)
            best[LONGEST_FORWARD] = (mt_peak){(int64_t)(span->end - span->start), peak->position};
    }
    mt_extents extents = {0};
    for (size_t i = 0; i < CLASSES; i++)
        if (best[i].position)
            add_around(&extents, timeline, best[i].position);
    add_around(&extents, timeline, query->facts->peak.position);
    add_around(&extents, timeline, query->end_at);
    join_and_number(&extents);
    return extents;
}

size_t mt_slot_from(const mt_extents *extents, uint64_t position) {
    MT_EACH(extent, extents->list)
        if (position <= extent->to)
            return extent->first_slot + mt_less(position, extent->from);
    return extents->slots;
}

uint64_t mt_position_of(const mt_extents *extents, size_t slot) {
    const mt_extent *extent = MT_LAST(extents->list);
    while (extent->first_slot > slot)
        extent--;
    return extent->from + (slot - extent->first_slot);
}
