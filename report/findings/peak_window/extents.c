#include "report/findings/peak_window/extents.h"

/* In events, to either side of a peak. A step of Llama-70B has under 20,000. */
enum { LONGEST_REACH = 1 << 16 };

/* Beside the phases: forward passes that no backward pass follows, and the longest, in which they may hide.
 */
enum { FORWARD_ALONE = MT_PHASES, LONGEST_FORWARD, CLASSES };

static bool leads_to_backward(const mt_timeline *timeline, const mt_span *span) {
    return span->phase == MT_PHASE_FORWARD && span + 1 < timeline->spans.items + timeline->spans.count &&
           span[1].phase == MT_PHASE_BACKWARD;
}

/* A forward pass and its backward pass go together. */
static void add_around(mt_extents *extents, const mt_timeline *timeline, uint64_t position) {
    const mt_span *span = mt_span_at(timeline, position);
    uint64_t from =
        span > timeline->spans.items && leads_to_backward(timeline, span - 1) ? span[-1].start : span->start;
    uint64_t to = leads_to_backward(timeline, span) ? span[1].end : span->end;
    *MT_APPEND(extents->list) = (mt_extent){position - from > LONGEST_REACH ? position - LONGEST_REACH : from,
                                            to > position + LONGEST_REACH ? position + LONGEST_REACH : to, 0};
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
        else if (next->to > last->to)
            last->to = next->to;
    }
    for (mt_extent *window = extents->list.items; window <= last; window++) {
        window->first_slot = extents->slots;
        extents->slots += window->to - window->from + 1;
    }
    extents->list.count = (size_t)(last - extents->list.items) + 1;
}

mt_extents mt_choose_extents(const mt_query *query) {
    const mt_timeline *timeline = query->timeline;
    const mt_span *span = timeline->spans.items;
    mt_peak best[CLASSES] = {0};
    MT_EACH(each, query->facts->phase_peaks) {
        mt_peak peak = *each;
        mt_note_use(timeline->tables, sizeof peak + sizeof *span);
        span = mt_span_from(timeline, span, peak.position - 1);
        bool is_forward = span->phase == MT_PHASE_FORWARD;
        mt_peak *own = &best[is_forward && !leads_to_backward(timeline, span) ? FORWARD_ALONE : span->phase];
        *own = peak.bytes >= own->bytes ? peak : *own;
        if (is_forward && (int64_t)(span->end - span->start) >= best[LONGEST_FORWARD].bytes)
            best[LONGEST_FORWARD] = (mt_peak){(int64_t)(span->end - span->start), peak.position};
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
    for (const mt_extent *window = extents->list.items; window < extents->list.items + extents->list.count;
         window++)
        if (position <= window->to)
            return window->first_slot + (position > window->from ? position - window->from : 0);
    return extents->slots;
}

uint64_t mt_position_of(const mt_extents *extents, size_t slot) {
    const mt_extent *window = extents->list.items + extents->list.count - 1;
    while (window->first_slot > slot)
        window--;
    return window->from + (slot - window->first_slot);
}
