#include "report/query/allocations.h"

#include "report/query/roles.h"
#include "report/query/statistics.h"

/* The allocation has its size, its events and its row's own facts. */
static void add(mt_query *query, const mt_row *row, mt_allocation whole, mt_label label, mt_allocations *to) {
    mt_allocation *added = MT_APPEND(*to);
    *added = whole;
    added->role = mt_role_of(query, row, added, &label);
    added->label = (uint8_t)label.kind;
    added->shape = label.shape && label.kind != MT_LABEL_MODULE_ARGUMENT ? label.shape : row->shape;
    added->elements = query->statistics->elements[added->shape];
    added->width = query->statistics->widths[added->shape];
    /* A workspace is its thread's, whichever module asked first. */
    if (added->role != MT_WORKSPACE)
        added->module = label.module ? label.module : (uint32_t)added->context->facts->module;
}

static void add_parts_of_file(mt_query *query, const mt_row *row, mt_allocation rest,
                              const mt_file_parts *parts, mt_allocations *to) {
    MT_EACH(part, *parts) {
        mt_allocation own = rest;
        rest.bytes -= own.bytes = (int64_t)part->size;
        add(query, row, own, part->label, to);
    }
    if (rest.bytes > 0)
        add(query, row, rest, (mt_label){0}, to);
}

/* What a weight was during setup does not count, since requires_grad had not settled. */
static void add_parts_of_weight(mt_query *query, const mt_row *row, mt_allocation part, const mt_note *note,
                                mt_allocations *to) {
    size_t first = to->count;
    for (;;) {
        const mt_note *former = mt_note_of(&query->index->labels, note->former);
        bool has_former = note->former && former->given_at >= query->timeline->end_of_setup;
        part.since = has_former ? former->until : part.born;
        add(query, row, part, note->label, to);
        if (!has_former)
            break;
        part.until = part.since;
        note = former;
    }
    for (size_t last = to->count - 1; first < last; first++, last--) {
        part = to->items[first];
        to->items[first] = to->items[last];
        to->items[last] = part;
    }
}

static mt_allocation outline(mt_query *query, const mt_row *row, uint64_t born, uint64_t died) {
    mt_statistics_of(query);
    query->latest_birth = mt_span_from(query->timeline, query->latest_birth, born);
    return (mt_allocation){
        .bytes = (int64_t)row->size,
        .born = born,
        .died = died < query->timeline->end ? died : MT_NEVER,
        .since = born,
        .until = mt_smaller(died, query->index->rows.events),
        .address = row->address,
        .context = &query->trace->contexts[row->context],
        .birth = query->latest_birth,
        .range = row->range,
        .note = row->note,
        .host_kind = query->device == MT_HOST_DEVICE ? row->kind : MT_HOST_PRIVATE,
        .is_collected = row->is_collected,
    };
}

void mt_add_allocations(mt_query *query, const mt_row_cursor *at, mt_allocations *allocations) {
    const mt_labels *labels = &query->index->labels;
    const mt_note *note = mt_note_of(labels, at->row->note);
    mt_allocation whole = outline(query, at->row, at->born, at->died);
    if (note->file)
        add_parts_of_file(query, at->row, whole, &labels->files.items[note->file - 1], allocations);
    else if (note->former && mt_is_weight_label(note->label.kind))
        add_parts_of_weight(query, at->row, whole, note, allocations);
    else
        add(query, at->row, whole, note->label, allocations);
}

void mt_add_failed_request(mt_query *query, mt_allocations *allocations) {
    const mt_oom_row *oom = MT_LAST(query->facts->ooms);
    const mt_row row = {.context = oom->context, .shape = oom->shape, .died_in_recomputation = true};
    mt_allocation request = outline(query, &row, oom->event, MT_NEVER);
    request.bytes = (int64_t)mt_smaller(oom->size, MT_MAX_SIZE); /* So that sums cannot overflow. */
    request.until = oom->event + 1;
    request.is_oom = true;
    add(query, &row, request, (mt_label){0}, allocations);
}

mt_allocations mt_allocations_at(mt_query *query, uint64_t position) {
    mt_allocations live = {0};
    MT_EACH_ROW(at, query, position, position) {
        size_t kept = live.count;
        mt_add_allocations(query, &at, &live);
        for (size_t i = kept; i < live.count; i++)
            if (mt_is_live_at(&live.items[i], position))
                live.items[kept++] = live.items[i];
        live.count = kept;
    }
    return live;
}
