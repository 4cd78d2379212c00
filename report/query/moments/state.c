#include "report/query/moments/state.h"

mt_state mt_state_at(mt_query *query, uint64_t position) {
    mt_changes changes = mt_changes_of(query->index, query->device);
    mt_seek(&changes, position);
    mt_state state = {position, changes.microseconds, changes.totals,
                      .tensors = mt_allocations_at(query, position)};
    MT_EACH_IN_TABLE(row, &query->index->tables, query->index->cuda_rows) {
        if (row->born >= position)
            break;
        if (row->died < position || query->trace->contexts[row->context].device != query->device)
            continue;
        if (row->segment_since < position && (row->is_mapping || row->kind != MT_MEMORY_PHYSICAL))
            *MT_APPEND(state.segments) = row;
        else if (row->segment_since >= position && !row->is_mapping)
            *MT_APPEND(state.libraries) = row;
    }
    MT_EACH_IN_TABLE(row, &query->index->tables, query->index->pending_rows) {
        if (row->born >= position)
            break;
        if (row->died >= position)
            *MT_APPEND(state.pending) = *row;
    }
    return state;
}

void mt_state_free(mt_state *state) {
    free(state->tensors.items);
    free(state->pending.items);
    free((void *)state->segments.items);
    free((void *)state->libraries.items);
}

const mt_allocation *mt_tensor_born(const mt_state *state, uint64_t born) {
    return &state->tensors.items[MT_COUNT_BELOW(state->tensors, born, born)];
}

void mt_move_ranges_to(mt_range_cursor *cursor, mt_index *index, uint64_t position) {
    size_t kept = 0;
    MT_EACH(range, cursor->open)
        if ((*range)->ended >= position)
            cursor->open.items[kept++] = *range;
    cursor->open.count = kept;
    for (; cursor->next < index->ranges.all.count && index->ranges.all.items[cursor->next].began < position;
         cursor->next++) {
        const mt_range_instance *range = &index->ranges.all.items[cursor->next];
        mt_note_use(&index->tables, sizeof *range);
        if (range->ended >= position)
            *MT_APPEND(cursor->open) = range;
    }
}

static const mt_sample *nearest_sample(const mt_device_facts *facts, uint64_t position,
                                       uint64_t microseconds) {
    static const mt_sample none;
    size_t earlier = MT_COUNT_BELOW(facts->samples, position, position);
    if (earlier == 0 || earlier == facts->samples.count)
        return facts->samples.count == 0 ? &none : &facts->samples.items[earlier - (earlier > 0)];
    const mt_sample *after = &facts->samples.items[earlier], *before = after - 1;
    return microseconds - before->microseconds <= after->microseconds - microseconds ? before : after;
}

/* A sample is from another time, so only what events do not explain is taken from it. */
mt_remainder mt_remainder_at(const mt_query *query, uint64_t position, uint64_t microseconds,
                             int64_t accounted, int64_t capacity) {
    const mt_sample *nearest = nearest_sample(query->facts, position, microseconds),
                    *first = query->facts->samples.items;
    bool knows_card = nearest->used || nearest->free;
    mt_remainder remainder = {
        .has_process = query->facts->has_whole_sample,
        .card_free = knows_card ? mt_higher(nearest->free + nearest->accounted - accounted, 0) : MT_UNKNOWN,
        .other_processes = MT_UNKNOWN,
    };
    if (!remainder.has_process)
        return remainder;
    remainder.context = nearest->process ? first->process - first->accounted : 0;
    remainder.unexplained = nearest->process - nearest->accounted - remainder.context;
    /* From CUDA's capacity, since NVML's "used" also counts what the driver keeps for itself. */
    if (knows_card && capacity != MT_UNKNOWN)
        remainder.other_processes = mt_higher(capacity - nearest->free - nearest->process, 0);
    return remainder;
}
