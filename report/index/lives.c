#include "report/index/lives.h"

#include "report/index/mapped_files.h"

typedef struct {
    mt_label label;
    uint64_t until;
} former_label;

/* Kept on a block once anything is known of it. */
typedef struct {
    mt_label label;
    uint64_t labelled_in; /* the walk */
    bool is_shared;       /* a flat buffer, of which several modules have views */
    uint32_t place, former_count;
    former_label former[];
} note;

typedef struct {
    uint64_t step;
    uint32_t count;
} tally;

typedef struct {
    const mt_timeline *timeline;
    const mt_life_listener *listener;
    mt_hindsight *hindsight;
    mt_replay *replay;
    unsigned device;
    uint64_t walk;            /* the position after the mark that began the latest */
    const mt_span *span;      /* of the latest birth */
    const mt_span *unsettled; /* the first span whose work is not over */
    MT_LIST(tally) tallies;
    mt_keys tally_index; /* by mt_origin */
} pass;

static note *note_on(mt_block *block) {
    if (!block->note)
        block->note = mt_allocate(1, sizeof(note));
    return block->note;
}

static bool is_weight(mt_label_kind kind) {
    return kind == MT_LABEL_TRAINABLE_WEIGHT || kind == MT_LABEL_FROZEN_WEIGHT;
}

static note *retire_label(mt_block *block, uint64_t until) {
    uint32_t count = ((note *)block->note)->former_count;
    note *known = realloc(block->note, sizeof *known + (count + 1) * sizeof *known->former);
    if (!known)
        mt_out_of_memory();
    known->former[known->former_count++] = (former_label){known->label, until};
    return block->note = known;
}

static void add_precedent(pass *through, const mt_block *block, mt_label label) {
    mt_hindsight *hindsight = through->hindsight;
    uint64_t origin = mt_origin(block->context, block->shape);
    mt_precedents *precedents = MT_ROW(hindsight->precedents, hindsight->precedent_index, origin);
    if (precedents->walk != through->walk) {
        free(precedents->blocks.items);
        *precedents = (mt_precedents){.walk = through->walk};
    }
    *MT_APPEND(precedents->blocks) = (mt_precedent){block->born, label};
}

static void make_shared(pass *through, const mt_block *block, note *known) {
    known->is_shared = true;
    known->label.module = 0;
    uint64_t origin = mt_origin(block->context, block->shape);
    size_t row = through->hindsight
                     ? mt_find_key(&through->hindsight->precedent_index, &origin, sizeof origin)
                     : SIZE_MAX;
    const mt_precedents *precedents = row == SIZE_MAX ? NULL : &through->hindsight->precedents.items[row];
    for (size_t i = 0; precedents && i < precedents->blocks.count; i++)
        if (precedents->blocks.items[i].born == block->born)
            precedents->blocks.items[i].label.module = 0;
}

/* A label holds for the block's whole life, and the kinds are in order of precedence. But a weight may be
 * frozen or thawed, so after setup its label holds only until the next walk. */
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
    if (event->block->host.kind == MT_HOST_FILE) {
        mt_label_part_of_file(event->block, record->label.offset, record->label.size, label);
        return;
    }
    note *known = note_on(event->block);
    bool is_first_of_walk = known->labelled_in != through->walk;
    if (!is_first_of_walk && label.module && known->label.module && label.module != known->label.module &&
        label.kind == known->label.kind)
        make_shared(through, event->block, known);
    if (known->is_shared)
        label.module = 0;
    if (!fills_block && event->block->is_older && known->label.shape) /* The attach gave the whole block's. */
        label.shape = known->label.shape;
    if (through->hindsight && is_first_of_walk && !through->replay->is_in_gap &&
        label.kind != MT_LABEL_MODULE_ARGUMENT && mt_span_of(through->timeline, event->block->born)->step > 0)
        add_precedent(through, event->block, label);
    bool is_renewed = is_first_of_walk && is_weight(label.kind) && is_weight(known->label.kind);
    if (is_renewed && known->label.is_final &&
        (label.kind != known->label.kind || label.module != known->label.module ||
         label.shape != known->label.shape))
        known = retire_label(event->block, event->number);
    if (is_renewed || !known->label.kind || label.kind < known->label.kind)
        known->label = label;
    known->labelled_in = through->walk;
}

static void number_survivors(pass *through, const mt_span *span) {
    mt_block *oldest = NULL;
    for (mt_block *block = through->replay->tensors.newest; block && block->born >= span->start;
         block = block->older)
        oldest = block;
    for (mt_block *block = oldest; block; block = block->newer) {
        uint64_t origin = mt_origin(block->context, block->shape);
        tally *survivors = MT_ROW(through->tallies, through->tally_index, origin);
        if (survivors->step != span->step)
            *survivors = (tally){span->step, 0};
        if (survivors->count++ > 0 && block->host.kind != MT_HOST_FILE)
            note_on(block)->place = survivors->count - 1;
    }
}

static void settle_spans(pass *through) {
    const mt_span *end = through->timeline->spans.items + through->timeline->spans.count;
    while (through->unsettled < end && through->unsettled->settled <= through->replay->position)
        number_survivors(through, through->unsettled++);
}

static void close_life(const pass *through, const mt_block *block, uint64_t died, uint64_t until,
                       bool is_collected) {
    static const note nothing;
    const mt_life_listener *listener = through->listener;
    if (!listener->on_life ||
        through->replay->trace->contexts[block->context].facts->device != through->device)
        return;
    bool is_file = block->host.kind == MT_HOST_FILE;
    const note *known = block->note && !is_file ? block->note : &nothing;
    uint32_t parts = is_weight(known->label.kind) ? known->former_count + 1 : 1;
    for (uint32_t part = 0; part < parts; part++) {
        bool is_last = part + 1 == parts;
        mt_life life = {
            .size = block->size,
            .born = block->born,
            .died = died < through->timeline->end ? died : MT_NEVER,
            .since = part > 0 ? known->former[part - 1].until : block->born,
            .until = is_last ? until : known->former[part].until,
            .context = block->context,
            .shape = block->shape,
            .range = block->range,
            .place = known->place,
            .label = is_last ? known->label : known->former[part].label,
            .host = block->host,
            .is_uploaded = block->is_uploaded,
            .outlived_recompute = died == MT_NEVER || through->replay->recomputing_since > block->born,
            .is_collected = is_collected,
            .last_walk = through->walk,
        };
        if (is_file)
            mt_close_parts_of_file(block, life, listener);
        else
            listener->on_life(listener->owner, &life);
    }
}

static void pass_on_sample(void *listener, const mt_replay *replay, const mt_record *sample) {
    const pass *through = listener;
    if (through->listener->on_sample && sample->sample.device == through->device)
        through->listener->on_sample(through->listener->owner, replay, sample);
}

static void note_phase_of_birth(pass *through, const mt_event *event) {
    const mt_span *last = through->timeline->spans.items + through->timeline->spans.count - 1;
    while (through->span < last && through->span->end <= event->number)
        through->span++;
    uint8_t *known = &through->hindsight->phases[event->block->context];
    const uint64_t *stack = &event->context->facts->python;
    if (through->span->phase == MT_PHASE_DATA && *known != MT_PHASE_DATA + 1 && *stack)
        mt_key_number(&through->hindsight->batch_stacks, stack, sizeof *stack);
    *known = (uint8_t)(through->span->phase + 1);
}

static void follow(pass *through, const mt_event *event) {
    const mt_record *record = &event->record;
    if (event->meaning == MT_TENSOR_BORN) {
        if (through->hindsight && !through->replay->is_in_gap)
            note_phase_of_birth(through, event);
    } else if (event->meaning == MT_TENSOR_DIED) {
        close_life(through, event->block, event->number, event->number,
                   record->type == MT_HOST_FREE ? record->host_free.is_collected
                                                : record->type == MT_BLOCK_FREE && record->free.is_collected);
    } else if (record->type == MT_LABEL && event->block) {
        add_label(through, event);
    } else if (record->type == MT_MARK && record->mark.kind == MT_MARK_LABELS) {
        through->walk = event->number + 1;
    }
}

static int by_birth(const void *a, const void *b) {
    return mt_compare(((const mt_precedent *)a)->born, ((const mt_precedent *)b)->born);
}

mt_read_status mt_follow_lives(const mt_trace *trace, const mt_timeline *timeline, unsigned device,
                               const mt_life_listener *listener, mt_hindsight *hindsight) {
    pass through = {timeline,
                    listener,
                    hindsight,
                    mt_replay_begin(trace),
                    device,
                    .span = timeline->spans.items,
                    .unsettled = timeline->spans.items};
    if (hindsight)
        *hindsight =
            (mt_hindsight){.phases = mt_allocate(mt_definition_count(trace->reader, MT_CONTEXT) + 1, 1)};
    through.replay->on_sample = pass_on_sample;
    through.replay->listener = &through;
    for (mt_event event; mt_replay_next(through.replay, &event);) {
        follow(&through, &event);
        if (listener->on_life)
            settle_spans(&through);
        if (listener->on_event)
            listener->on_event(listener->owner, through.replay, &event);
    }
    for (const mt_block *block = through.replay->tensors.oldest; block; block = block->newer)
        close_life(&through, block, MT_NEVER, through.replay->position, false);
    for (size_t i = 0; hindsight && i < hindsight->precedents.count; i++)
        MT_SORT(hindsight->precedents.items[i].blocks, by_birth);
    free(through.tallies.items);
    mt_keys_free(&through.tally_index);
    return mt_replay_end(through.replay);
}

void mt_hindsight_free(mt_hindsight *hindsight) {
    for (size_t i = 0; i < hindsight->precedents.count; i++)
        free(hindsight->precedents.items[i].blocks.items);
    free(hindsight->precedents.items);
    free(hindsight->phases);
    mt_keys_free(&hindsight->precedent_index);
    mt_keys_free(&hindsight->batch_stacks);
}
