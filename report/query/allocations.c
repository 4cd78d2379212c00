#include "report/query/allocations.h"

#include "report/query/roles.h"
#include "report/query/statistics.h"

/* Appends one with what its row gives. */
static mt_allocation *begin(mt_query *query, const mt_row *row, uint64_t born, uint64_t died,
                            mt_allocations *to) {
    if (!query->statistics)
        mt_statistics_of(query);
    mt_allocation *added = MT_APPEND(*to);
    added->bytes = (int64_t)row->size;
    added->born = added->since = born;
    added->died = died < query->timeline->end ? died : MT_NEVER;
    added->until = mt_smaller(died, query->index->rows.events);
    added->address = row->address;
    added->context = &query->trace->contexts[row->context];
    added->birth = query->latest_birth = mt_span_from(query->timeline, query->latest_birth, born);
    added->made_shape = row->shape;
    added->range = row->range;
    added->note = row->note;
    added->host_kind = query->device == MT_HOST_DEVICE && !row->is_direct ? row->kind : MT_HOST_PRIVATE;
    added->is_collected = row->is_collected;
    return added;
}

static void complete(mt_query *query, const mt_row *row, mt_label label, mt_allocation *added) {
    added->role = mt_role_of(query, row, added, &label);
    added->label = (uint8_t)label.kind;
    added->is_unoptimized = label.flags & MT_LABEL_UNOPTIMIZED;
    added->shape = label.shape && label.kind != MT_LABEL_MODULE_ARGUMENT ? label.shape : row->shape;
    added->elements = query->statistics->elements[added->shape];
    added->width = query->statistics->widths[added->shape];
    /* cuBLAS's workspace is its thread's, whichever module asked first. */
    if (added->role != MT_WORKSPACE || added->context->cudnn)
        added->module = label.module ? label.module : (uint32_t)added->context->facts->module;
}

static void add_part(mt_query *query, const mt_row_cursor *at, uint64_t bytes, mt_label label,
                     mt_allocations *to) {
    mt_allocation *added = begin(query, at->row, at->born, at->died, to);
    added->bytes = (int64_t)bytes;
    complete(query, at->row, label, added);
}

/* Latest first. What a weight was during setup does not count, since requires_grad had not settled. */
static void add_parts_of_weight(mt_query *query, const mt_row_cursor *at, const mt_note *note,
                                mt_allocations *to) {
    for (const mt_note *former; note; note = former) {
        former = note->former ? mt_note_of(&query->index->labels, note->former) : NULL;
        former = former && former->given_at >= query->timeline->end_of_setup ? former : NULL;
        add_part(query, at, at->row->size, note->label, to);
        MT_LAST(*to)->since = former ? former->until : at->born;
        MT_LAST(*to)->until = note->until ? note->until : MT_LAST(*to)->until;
    }
}

static void reverse(mt_allocation *first, mt_allocation *last) {
    for (; first < last; first++, last--) {
        mt_allocation swapped = *first;
        *first = *last;
        *last = swapped;
    }
}

__attribute__((flatten)) void mt_add_allocations(mt_query *query, const mt_row_cursor *at,
                                                 mt_allocations *allocations) {
    const mt_labels *labels = &query->index->labels;
    const mt_note *note = mt_note_of(labels, at->row->note);
    uint64_t rest = at->row->size;
    if (note->former && mt_is_weight_label(note->label.kind)) {
        size_t first = allocations->count;
        add_parts_of_weight(query, at, note, allocations);
        reverse(allocations->items + first, MT_LAST(*allocations));
        return;
    }
    if (note->file)
        MT_EACH(part, labels->files.items[note->file - 1]) {
            add_part(query, at, part->size, part->label, allocations);
            rest -= part->size;
        }
    if (rest > 0 || !note->file)
        add_part(query, at, rest, note->label, allocations);
}

void mt_add_failed_request(mt_query *query, mt_allocations *allocations) {
    const mt_oom_row *oom = MT_LAST(query->facts->ooms);
    const mt_row row = {.context = oom->context, .shape = oom->shape, .died_in_recomputation = true};
    mt_allocation *request = begin(query, &row, oom->event, MT_NEVER, allocations);
    request->bytes = (int64_t)mt_smaller(oom->size, MT_MAX_SIZE); /* So that sums cannot overflow. */
    request->until = oom->event + 1;
    request->is_oom = true;
    complete(query, &row, (mt_label){0}, request);
}

static void add_live_parts(mt_query *query, const mt_row_cursor *at, uint64_t position,
                           mt_allocations *live) {
    size_t kept = live->count;
    mt_add_allocations(query, at, live);
    for (size_t i = kept; i < live->count; i++)
        if (mt_is_live_at(&live->items[i], position))
            live->items[kept++] = live->items[i];
    live->count = kept;
}

mt_allocations mt_allocations_at(mt_query *query, uint64_t position) {
    mt_allocations live = {0};
    MT_EACH_ROW(at, query, position, position)
        add_live_parts(query, &at, position, &live);
    return live;
}

static void update_long_lived(const mt_query *query, uint64_t position, size_t end, mt_long_lived *known) {
    const mt_long_row *rows = query->index->rows.long_rows.items;
    if (position < known->position)
        known->places.count = known->seen = 0;
    known->position = position;
    size_t kept = 0;
    MT_EACH(place, known->places)
        if (rows[*place].died >= position)
            known->places.items[kept++] = *place;
    known->places.count = kept;
    for (; known->seen < end; known->seen++) {
        const mt_long_row *row = &rows[known->seen];
        mt_note_use(&query->index->tables, sizeof *row);
        if (row->died >= position && query->trace->contexts[row->row.context].device == query->device)
            *MT_APPEND(known->places) = known->seen;
    }
}

mt_allocations mt_allocations_at_later(mt_query *query, uint64_t position, mt_long_lived *known) {
    mt_allocations live = {0};
    mt_row_cursor at =
        mt_rows_between(&query->index->rows, position, position, query->device == MT_HOST_DEVICE);
    update_long_lived(query, position, at.long_rows_end, known);
    MT_EACH(place, known->places) {
        const mt_long_row *row = &query->index->rows.long_rows.items[*place];
        add_live_parts(query, &(mt_row_cursor){.row = &row->row, .born = row->born, .died = row->died},
                       position, &live);
    }
    for (at.next_long_row = at.long_rows_end; mt_next_row(&at);)
        if (query->trace->contexts[at.row->context].device == query->device)
            add_live_parts(query, &at, position, &live);
    return live;
}
