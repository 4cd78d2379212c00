#include "report/analysis/snapshot.h"

#include "report/analysis/segments.h"

/* Kept on a block once anything is known of it. */
typedef struct {
    mt_label label;
    uint64_t labelled_in; /* the walk */
    size_t life;          /* index plus one, if it is in the snapshot */
} note;

typedef struct {
    const mt_timeline *timeline;
    mt_snapshot *snapshot;
    mt_replay *replay;
    unsigned device;
    uint64_t walk; /* the position after the mark that began the latest */
} pass;

static note *note_on(mt_block *block) {
    if (!block->note)
        block->note = mt_allocate(1, sizeof(note));
    return block->note;
}

static bool is_weight(mt_label_kind kind) {
    return kind == MT_LABEL_TRAINABLE_WEIGHT || kind == MT_LABEL_FROZEN_WEIGHT;
}

/* A label holds for the block's whole life, and the kinds are in order of precedence. But a weight may be
 * frozen or thawed, so for that the latest walk up to the moment counts, or else the first after setup. */
static bool supersedes(const pass *through, const note *known, mt_label_kind kind) {
    if (is_weight(kind) && is_weight(known->label.kind) && known->labelled_in != through->walk)
        return !known->life || !known->label.is_final;
    return !known->label.kind || kind < known->label.kind;
}

static void add_precedent(pass *through, const mt_block *block, mt_label label) {
    mt_snapshot *snapshot = through->snapshot;
    uint64_t origin = mt_origin(block->context, block->shape);
    mt_precedents *precedents = MT_ROW(snapshot->precedents, snapshot->precedent_index, origin);
    if (precedents->walk != through->walk) {
        free(precedents->blocks.items);
        *precedents = (mt_precedents){.walk = through->walk};
    }
    *MT_APPEND(precedents->blocks) = (mt_precedent){block->born, label};
}

static void add_label(pass *through, const mt_event *event) {
    const mt_record *record = &event->record;
    if (record->label.kind == 0 || record->label.kind >= MT_LABELS_END)
        return;
    /* A view of part of a block does not give the block's shape; the allocator rounds up by under half. */
    bool fills_block = record->label.offset == 0 && record->label.size > event->block->size / 2;
    mt_label label = {
        .kind = (mt_label_kind)record->label.kind,
        .module = (uint32_t)record->label.module,
        .shape = fills_block || !event->block->shape ? (uint32_t)record->label.shape : 0,
        .is_final = mt_span_of(through->timeline, event->number)->step > 0,
    };
    note *known = note_on(event->block);
    if (known->labelled_in != through->walk && label.kind != MT_LABEL_MODULE_ARGUMENT &&
        mt_span_of(through->timeline, event->block->born)->step > 0)
        add_precedent(through, event->block, label);
    if (supersedes(through, known, label.kind))
        known->label = label;
    known->labelled_in = through->walk;
}

static void take_holdings(const pass *through) {
    const mt_replay *replay = through->replay;
    for (const mt_block *block = replay->cuda_allocations; block; block = block->hh.next)
        if (!block->is_segment && replay->trace->contexts[block->context].facts->device == through->device)
            *MT_APPEND(through->snapshot->holdings) =
                (mt_holding){block->size, block->born, block->context, block->range, block->kind};
}

static void add_sample(void *listener, const mt_replay *replay, const mt_record *record) {
    const pass *through = listener;
    mt_snapshot *snapshot = through->snapshot;
    if (record->sample.device != through->device)
        return;
    mt_sample sample = {true, *record, mt_accounted(&replay->totals[through->device])};
    if (!snapshot->first.exists && mt_is_whole(&sample))
        snapshot->first = sample;
    if (replay->position < snapshot->position) {
        if (mt_is_whole(&sample) || !mt_is_whole(&snapshot->before))
            snapshot->before = sample;
    } else if (!snapshot->after.exists || (mt_is_whole(&sample) && !mt_is_whole(&snapshot->after))) {
        snapshot->after = sample;
    }
}

static void take_live_set(pass *through, uint64_t microseconds) {
    unsigned device = through->device;
    mt_snapshot *snapshot = through->snapshot;
    const mt_replay *replay = through->replay;
    snapshot->microseconds = microseconds;
    snapshot->is_recomputing = replay->recomputing_since != MT_NEVER;
    snapshot->totals = replay->totals[device];
    snapshot->has_layout = mt_lay_out_segments(replay, device, &snapshot->segments);
    for (size_t i = 0; i < replay->ranges.count; i++)
        *MT_APPEND(snapshot->ranges) = replay->ranges.items[i];
    take_holdings(through);
    for (mt_block *block = replay->tensors; block; block = block->hh.next) {
        if (replay->trace->contexts[block->context].facts->device != device)
            continue;
        *MT_APPEND(snapshot->lives) = (mt_life){.size = block->size,
                                                .born = block->born,
                                                .died = MT_NEVER,
                                                .context = block->context,
                                                .shape = block->shape,
                                                .range = block->range};
        note_on(block)->life = snapshot->lives.count;
    }
}

/* Copies what is known of a block into its life, at its death or at the end. */
static void close_life(const pass *through, const mt_block *block, uint64_t died) {
    const note *known = block->note;
    if (!known || !known->life)
        return;
    mt_life *life = &through->snapshot->lives.items[known->life - 1];
    life->died = died < through->timeline->end ? died : MT_NEVER;
    life->label = known->label;
    life->is_uploaded = block->is_uploaded;
    life->outlived_recompute = died == MT_NEVER || through->replay->recomputing_since > block->born;
    life->last_walk = through->walk;
}

static void follow(pass *through, const mt_event *event) {
    const mt_record *record = &event->record;
    if (event->meaning == MT_TENSOR_BORN) {
        const uint64_t *stack = &event->context->facts->python;
        if (*stack && mt_span_of(through->timeline, event->number)->phase == MT_PHASE_DATA)
            mt_index_of(&through->snapshot->batch_stacks, stack, sizeof *stack);
    } else if (event->meaning == MT_TENSOR_DIED) {
        close_life(through, event->block, event->number);
    } else if (record->type == MT_LABEL && event->block) {
        add_label(through, event);
    } else if (record->type == MT_MARK && record->mark.kind == MT_MARK_LABELS) {
        through->walk = event->number + 1;
    }
}

mt_read_status mt_take_snapshot(const mt_trace *trace, const mt_timeline *timeline, unsigned device,
                                uint64_t position, mt_snapshot *snapshot) {
    *snapshot = (mt_snapshot){.position = position};
    pass through = {
        .timeline = timeline, .snapshot = snapshot, .replay = mt_replay_begin(trace), .device = device};
    through.replay->on_sample = add_sample;
    through.replay->listener = &through;
    for (mt_event event; mt_replay_next(through.replay, &event);) {
        follow(&through, &event);
        if (through.replay->position == position)
            take_live_set(&through, event.record.time);
    }
    for (const mt_block *block = through.replay->tensors; block; block = block->hh.next)
        close_life(&through, block, MT_NEVER);
    return mt_replay_end(through.replay);
}

void mt_snapshot_free(mt_snapshot *snapshot) {
    for (size_t i = 0; i < snapshot->precedents.count; i++)
        free(snapshot->precedents.items[i].blocks.items);
    free(snapshot->precedents.items);
    free(snapshot->lives.items);
    free(snapshot->holdings.items);
    free(snapshot->ranges.items);
    mt_segments_free(&snapshot->segments);
    mt_index_free(&snapshot->precedent_index);
    mt_index_free(&snapshot->batch_stacks);
}
