#include "report/query/timelines/actions.h"

#include "report/index/revisit.h"
#include "report/query/moments/snapshot.h"
#include "report/query/roles.h"
#include "report/query/timelines/call_tree.h"

typedef struct {
    const mt_trace *trace;
    const mt_survey *survey;
    unsigned device;
    mt_action_log *log;
    mt_snapshot snapshot;
    uint8_t *roles; /* by the event of birth */
    mt_tree_builder stacks;
    mt_blocks announced; /* segments */
    mt_sample_watch samples;
    size_t refusals; /* told so far */
} logger;

static void note_role(void *owner, mt_life *life) {
    logger *logging = owner;
    if (life->since >= logging->snapshot.position)
        return;
    mt_assign_role(logging->trace, &logging->survey->timeline, &logging->snapshot.hindsight, life);
    logging->roles[life->born] = (uint8_t)life->role;
}

static uint32_t stack_of(logger *logging, uint64_t context) {
    return mt_add_stack(&logging->stacks, logging->trace->contexts[context].facts);
}

static void tell(logger *logging, int kind, const mt_block *block, const mt_event *event) {
    bool is_tensor = kind == MT_TENSOR_MADE || kind == MT_TENSOR_FREED;
    logging->log->on_action(logging->log->owner,
                            &(mt_action){kind, block->address, block->size, event->record.time,
                                         stack_of(logging, block->context),
                                         .role = is_tensor ? logging->roles[block->born] : MT_OTHER});
}

static void announce(logger *logging, int kind, const mt_block *segment, const mt_event *event) {
    if (!segment || !segment->is_segment || mt_find_block(&logging->announced, segment->address) ||
        logging->trace->contexts[segment->context].facts->device != logging->device)
        return;
    mt_block *told = mt_add_block(&logging->announced, segment->address);
    told->size = segment->size;
    told->context = segment->context;
    tell(logging, kind, segment, event);
}

static void withdraw(logger *logging, int kind, uint64_t address, const mt_event *event) {
    const mt_block *segment = mt_take_block(&logging->announced, address);
    if (segment)
        tell(logging, kind, segment, event);
}

static void follow_segments(logger *logging, const mt_replay *replay, const mt_event *event) {
    const mt_record *record = &event->record;
    if (event->meaning == MT_TENSOR_BORN)
        announce(logging, MT_SEGMENT_MADE, mt_find_block(&replay->cuda_allocations, record->alloc.address),
                 event);
    else if (record->type == MT_MAP)
        announce(logging, MT_SEGMENT_MAPPED, mt_find_block(&replay->mappings, record->map.address), event);
    else if (record->type == MT_CUDA_FREE)
        withdraw(logging, MT_SEGMENT_FREED, record->free.address, event);
    else if (record->type == MT_UNMAP)
        withdraw(logging, MT_SEGMENT_UNMAPPED, record->unmap.address, event);
}

static void tell_refusal(logger *logging, const mt_replay *replay, const mt_event *event) {
    const mt_device_survey *surveyed = &logging->survey->devices[logging->device];
    if (logging->refusals == surveyed->refusals.count ||
        surveyed->refusals.items[logging->refusals].event != event->number)
        return;
    mt_watch_moment(&logging->samples);
    mt_remainder remainder = mt_remainder_at(&logging->samples, logging->refusals++, event->record.time,
                                             mt_accounted(&replay->totals[logging->device]), MT_UNKNOWN);
    logging->log->on_action(logging->log->owner,
                            &(mt_action){MT_OUT_OF_MEMORY, 0, event->record.oom.size, event->record.time,
                                         stack_of(logging, event->record.oom.context), MT_OTHER,
                                         remainder.card_free});
}

static void follow_tensors(logger *logging, const mt_replay *replay, const mt_event *event) {
    bool is_own_segment = !logging->snapshot.has_layout;
    if (event->meaning == MT_TENSOR_BORN) {
        if (is_own_segment)
            tell(logging, MT_SEGMENT_MADE, event->block, event);
        tell(logging, MT_TENSOR_MADE, event->block, event);
    } else if (event->meaning == MT_TENSOR_DIED) {
        tell(logging, MT_TENSOR_FREED, event->block, event);
        if (is_own_segment)
            tell(logging, MT_SEGMENT_FREED, event->block, event);
    } else {
        tell_refusal(logging, replay, event);
    }
}

static void on_sample(void *owner, const mt_replay *replay, const mt_record *sample) {
    logger *logging = owner;
    if (sample->sample.device == logging->device)
        mt_watch_sample(&logging->samples, replay, sample);
}

static void invent_segments(const logger *logging, const mt_replay *replay, mt_segments *segments) {
    uint64_t end = 0;
    for (const mt_block *tensor = replay->tensors.oldest; tensor; tensor = tensor->newer) {
        if (logging->trace->contexts[tensor->context].facts->device != logging->device)
            continue;
        mt_segment *segment = MT_APPEND(*segments);
        *segment = (mt_segment){.address = tensor->address, .size = tensor->size, .used = tensor->size};
        *MT_APPEND(segment->blocks) = (mt_placed_block){0, tensor->size, .born = tensor->born};
        end = tensor->address + tensor->size > end ? tensor->address + tensor->size : end;
    }
    int64_t cache = mt_cache_of(&logging->snapshot.totals);
    if (cache > 0)
        *MT_APPEND(*segments) = (mt_segment){.address = end, .size = (uint64_t)cache};
}

static int by_address(const void *a, const void *b) {
    return mt_compare(((const mt_segment *)a)->address, ((const mt_segment *)b)->address);
}

static void take_segments(logger *logging, const mt_replay *replay) {
    mt_segments *segments = &logging->log->segments;
    *segments = logging->snapshot.segments;
    logging->snapshot.segments = (mt_segments){0};
    if (!logging->snapshot.has_layout)
        invent_segments(logging, replay, segments);
    MT_SORT(*segments, by_address);
    for (size_t i = 0; i < segments->count; i++) {
        for (size_t j = 0; j < segments->items[i].blocks.count; j++) {
            mt_placed_block *block = &segments->items[i].blocks.items[j];
            const mt_life *life = mt_life_born(&logging->snapshot, block->born);
            block->role = life->role;
            block->stack = stack_of(logging, life->context);
        }
    }
}

static mt_read_status tell_all(logger *logging) {
    mt_replay *replay = mt_replay_begin(logging->trace);
    replay->on_sample = on_sample;
    replay->listener = logging;
    for (mt_event event; replay->position < logging->snapshot.position && mt_replay_next(replay, &event);) {
        if (logging->snapshot.has_layout)
            follow_segments(logging, replay, &event);
        if (event.meaning != MT_OTHER_EVENT && event.context->facts->device == logging->device)
            follow_tensors(logging, replay, &event);
    }
    if (replay->position == logging->snapshot.position)
        take_segments(logging, replay);
    return mt_replay_end(replay);
}

/* A role is known at a tensor's death and told at its birth, so it takes a pass of its own. */
static mt_read_status list(const mt_trace *trace, const mt_survey *survey, mt_gpu *gpu, void *argument) {
    mt_action_log *log = argument;
    logger logging = {trace,
                      survey,
                      gpu->device,
                      log,
                      .roles = mt_allocate(gpu->moment.position, 1),
                      .stacks = {trace->reader, &log->stacks, .with_native = false}};
    mt_read_status status = mt_take_snapshot(trace, &survey->timeline, gpu->device, gpu->moment.position,
                                             NULL, &logging.snapshot);
    if (status == MT_READ_OK)
        status = mt_follow_lives(trace, &survey->timeline, gpu->device,
                                 &(mt_life_listener){&logging, .on_life = note_role}, NULL);
    if (status == MT_READ_OK)
        status = tell_all(&logging);
    mt_snapshot_free(&logging.snapshot);
    mt_tree_builder_free(&logging.stacks);
    mt_free_blocks(&logging.announced);
    free(logging.samples.moments.items);
    free(logging.roles);
    return status;
}

mt_error mt_list_actions(mt_gpu *gpu, mt_action_log *log) {
    return mt_revisit(gpu, list, log);
}
