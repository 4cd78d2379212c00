#include "trace/abridge/draft.h"

#include "trace/abridge/gauges.h"
#include "trace/writer.h"

#include <errno.h>

/* After this many records with no new step, gaps are cut by the clock. */
enum { LONGEST_STEP = 1 << 16 };

enum { UPLOADED = 1, GIVEN_ORIGIN = 2 };

typedef struct {
    mt_walk *walk;
    const mt_plan *plan;
    const uint64_t *survivor, *survivors_end;
    mt_writer *writer;
    uint64_t room, time;

    bool is_in_gap, must_end_gap, follows_earlier_gap;
    mt_gap_pace pace_at_gap;
    uint64_t gap_began, hosts_flushed; /* times */
    uint64_t since_step;               /* records */
    bool keeps_next_tensor;
    uint32_t labelling;
    bool is_labelling_announced;
    mt_gauges gauges;
} drafter;

static void put(void *owner, const mt_record *record) {
    drafter *drafting = owner;
    if (drafting->walk->error)
        return;
    if (!mt_writer_append(drafting->writer, record))
        drafting->walk->error = errno;
    else if (mt_writer_size(drafting->writer) - MT_HEADER_SIZE > drafting->room)
        drafting->walk->error = EOVERFLOW;
}

static void begin_gap(drafter *drafting) {
    mt_walk *walk = drafting->walk;
    drafting->is_in_gap = true;
    drafting->pace_at_gap = walk->pace;
    drafting->gap_began = walk->record.time;
    put(drafting, &(mt_record){.type = MT_GAP_BEGIN, .time = walk->record.time});
}

static void take_totals(drafter *drafting, unsigned index) {
    mt_walk_device *device = &drafting->walk->devices[index];
    device->recent.device = index;
    if (device->has_recent && drafting->is_in_gap)
        put(drafting, &(mt_record){MT_GAP_TOTALS, drafting->time, .gap_totals = device->recent});
    device->recent = (mt_gap_totals){0};
    device->has_recent = false;
}

static void take_all_totals(drafter *drafting) {
    for (unsigned index = 0; index < drafting->walk->devices_end; index++)
        take_totals(drafting, index);
    take_totals(drafting, MT_HOST_DEVICE);
}

static void end_gap(drafter *drafting, bool is_last_in_row) {
    bool with_hosts =
        is_last_in_row || drafting->time >= drafting->hosts_flushed + drafting->plan->microseconds_in_gap / 2;
    drafting->hosts_flushed = with_hosts ? drafting->time : drafting->hosts_flushed;
    mt_flush_gauges(&drafting->gauges, with_hosts, put, drafting);
    take_all_totals(drafting);
    put(drafting, &(mt_record){MT_GAP_END, drafting->time,
                               .gap_pace = mt_pace_since(drafting->walk->pace, &drafting->pace_at_gap)});
    drafting->is_in_gap = drafting->must_end_gap = false;
}

/* An earlier gap is never split, since its totals cannot be. */
static bool is_gap_full(const drafter *drafting) {
    const mt_walk *walk = drafting->walk;
    bool is_at_seam =
        walk->begins_step || (drafting->follows_earlier_gap && walk->record.type == MT_GAP_BEGIN);
    if (walk->is_in_gap || drafting->must_end_gap)
        return !walk->is_in_gap;
    uint64_t steps = mt_steps_in(mt_pace_since(walk->pace, &drafting->pace_at_gap));
    if (is_at_seam && steps > 0)
        return steps >= drafting->plan->steps_in_gap;
    return (is_at_seam || drafting->since_step > LONGEST_STEP || mt_steps_in(walk->pace) == 0) &&
           drafting->time >= drafting->gap_began + drafting->plan->microseconds_in_gap;
}

/* A walk says the same again and again. All that one says of a block is kept if any of it is new. */
static bool is_new_label(const drafter *drafting, mt_held *block, uint64_t kind) {
    const unsigned weights = 1 << MT_LABEL_TRAINABLE_WEIGHT | 1 << MT_LABEL_FROZEN_WEIGHT;
    unsigned bit = kind < MT_LABELS_END ? 1U << kind : 0;
    if (bit & ~block->labels) {
        block->labels = (uint16_t)((bit & weights ? block->labels & ~weights : block->labels) | bit);
        block->labelled_in = drafting->labelling;
    }
    return block->labelled_in == drafting->labelling;
}

static bool is_news(const drafter *drafting, mt_held *block, const mt_record *record) {
    if (record->type == MT_LABEL)
        return is_new_label(drafting, block, record->label.kind);
    unsigned bit = record->type == MT_UPLOAD ? UPLOADED : GIVEN_ORIGIN, before = block->amendments;
    block->amendments |= bit;
    return !(before & bit);
}

static bool survives(drafter *drafting) {
    uint64_t position = drafting->walk->position;
    while (drafting->survivor < drafting->survivors_end && *drafting->survivor < position)
        drafting->survivor++;
    return drafting->survivor < drafting->survivors_end && *drafting->survivor == position;
}

static bool matters_outside_gap(drafter *drafting, bool is_planned) {
    const mt_walk *walk = drafting->walk;
    switch (walk->effect) {
    case MT_OPENS:
        /* Only the next request tells whether the allocator got round an OOM. */
        walk->held->is_kept =
            is_planned || survives(drafting) || (walk->is_new_tensor && drafting->keeps_next_tensor);
        drafting->keeps_next_tensor &= !walk->is_new_tensor;
        return walk->held->is_kept;
    case MT_AMENDS:
        return walk->held->is_kept && is_news(drafting, walk->held, &walk->record);
    case MT_CLOSES:
        return walk->held->is_kept;
    default:
        return walk->record.type == MT_OOM || walk->record.type == MT_FAILED_CALL;
    }
}

static void write_record(drafter *drafting, bool is_planned) {
    const mt_walk *walk = drafting->walk;
    const mt_record *record = &walk->record;
    if (record->type == MT_MARK && record->mark.kind == MT_MARK_LABELS) {
        drafting->labelling++;
        drafting->is_labelling_announced = is_planned;
    }
    if (!matters_outside_gap(drafting, is_planned) && !is_planned) {
        if (walk->effect == MT_NO_EFFECT)
            mt_defer_gauge(&drafting->gauges, record, put, drafting);
        return;
    }
    if (record->type == MT_LABEL && !drafting->is_labelling_announced && !is_planned) {
        put(drafting, &(mt_record){MT_MARK, record->time, .mark = {MT_MARK_LABELS}});
        drafting->is_labelling_announced = true;
    }
    put(drafting, record);
    drafting->keeps_next_tensor |= walk->is_refusal;
    /* What lies in a gap is read as of its last step. */
    drafting->must_end_gap |= walk->is_refusal && !is_planned && mt_steps_in(walk->pace) > 0;
}

static void write_all(drafter *drafting) {
    mt_walk *walk = drafting->walk;
    for (size_t next = 0; mt_walk_read(walk);) {
        bool is_planned = mt_is_planned(drafting->plan, walk, &next);
        drafting->since_step = walk->begins_step ? 0 : drafting->since_step + 1;
        if (drafting->is_in_gap && (is_planned || is_gap_full(drafting)))
            end_gap(drafting, is_planned);
        if (!drafting->is_in_gap && !is_planned) {
            take_all_totals(drafting);
            begin_gap(drafting);
        }
        mt_walk_apply(walk);
        write_record(drafting, is_planned);
        drafting->time = walk->record.time;
        drafting->follows_earlier_gap = walk->record.type == MT_GAP_END;
    }
    if (drafting->is_in_gap)
        end_gap(drafting, true);
}

bool mt_write_draft(const mt_source *source, const mt_plan *plan, const mt_survivors *survivors,
                    const char *path, uint64_t room) {
    drafter *drafting = calloc(1, sizeof *drafting);
    mt_walk *walk = drafting ? mt_walk_begin(source) : NULL;
    if (!walk) {
        free(drafting);
        return false;
    }
    drafting->walk = walk;
    drafting->plan = plan;
    drafting->survivor = survivors->births;
    drafting->survivors_end = survivors->count ? survivors->births + survivors->count : survivors->births;
    drafting->room = room;
    drafting->writer = mt_writer_create(path, MT_WRITE_BUFFERED);
    if (drafting->writer) {
        write_all(drafting);
        if (!mt_writer_flush(drafting->writer) && !walk->error)
            walk->error = errno;
        mt_writer_close(drafting->writer);
    } else {
        walk->error = errno;
    }
    free(drafting);
    return mt_walk_end(walk);
}
