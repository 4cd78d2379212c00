#include "report/query/timelines/actions.h"

#include "report/query/moments/breakdown.h"
#include "report/query/timelines/call_tree.h"

typedef struct {
    uint64_t event;
    const mt_cuda_row *row;
    bool is_birth;
} segment_change;

typedef struct {
    uint64_t key; /* the address plus one */
    mt_role role;
} live_tensor;

typedef struct {
    mt_query *query;
    mt_action_log *log;
    mt_state state;
    bool has_layout;
    mt_tree_builder tree;
    uint32_t *stacks; /* by context, plus one */
    MT_LIST(segment_change) segment_changes;
    mt_row_cursor births;
    mt_allocations parts;
    mt_map live;
    size_t ooms; /* told so far */
} logger;

static uint32_t stack_of(logger *logging, uint64_t context) {
    uint32_t *known = &logging->stacks[context];
    if (!*known)
        *known = mt_add_stack(&logging->tree, logging->query->trace->contexts[context].facts) + 1;
    return *known - 1;
}

static void tell(const logger *logging, const mt_action *action) {
    logging->log->on_action(logging->log->owner, action);
}

static int by_event(const void *a, const void *b) {
    return mt_compare(((const segment_change *)a)->event, ((const segment_change *)b)->event);
}

static void list_segment_changes(logger *logging) {
    const mt_query *query = logging->query;
    MT_EACH(row, query->index->cuda_rows) {
        if (row->segment_since >= logging->state.position ||
            (row->kind == MT_MEMORY_PHYSICAL && !row->is_mapping) ||
            query->trace->contexts[row->context].device != query->device)
            continue;
        *MT_APPEND(logging->segment_changes) = (segment_change){row->segment_since, row, true};
        *MT_APPEND(logging->segment_changes) = (segment_change){row->died, row, false};
    }
    MT_SORT(logging->segment_changes, by_event);
}

static void tell_segment(logger *logging, const segment_change *change, uint64_t microseconds) {
    const mt_cuda_row *row = change->row;
    int kind = row->is_mapping ? (change->is_birth ? MT_SEGMENT_MAPPED : MT_SEGMENT_UNMAPPED)
                               : (change->is_birth ? MT_SEGMENT_MADE : MT_SEGMENT_FREED);
    tell(logging, &(mt_action){kind, row->address, row->size, microseconds, stack_of(logging, row->context),
                               .role = MT_OTHER});
}

/* Of a weight that was frozen or thawed, the last before the moment. */
static mt_role role_of_newborn(logger *logging, uint64_t event) {
    while (mt_next_row(&logging->births) && logging->births.born < event)
        continue;
    logging->parts.count = 0;
    mt_add_allocations(logging->query, &logging->births, &logging->parts);
    const mt_allocation *part = MT_LAST(logging->parts);
    while (part->since >= logging->state.position)
        part--;
    return part->role;
}

static void tell_of_row(logger *logging, int kind, const mt_changes *changes, mt_role role) {
    uint32_t stack = stack_of(logging, changes->row->context);
    tell(logging, &(mt_action){kind, changes->row->address, changes->row->size, changes->microseconds, stack,
                               .role = role});
}

static void tell_tensor(logger *logging, const mt_changes *changes) {
    const mt_row *row = changes->row;
    bool is_born = changes->kind == MT_TENSOR_BORN;
    live_tensor *known = mt_checked(mt_map_enter(&logging->live, row->address + 1, sizeof *known));
    if (is_born)
        known->role = role_of_newborn(logging, changes->position - 1);
    mt_role role = known->role;
    if (!is_born)
        mt_map_remove(&logging->live, known, sizeof *known);
    if (is_born && !logging->has_layout)
        tell_of_row(logging, MT_SEGMENT_MADE, changes, MT_OTHER);
    tell_of_row(logging, is_born ? MT_TENSOR_MADE : MT_TENSOR_FREED, changes, role);
    if (!is_born && !logging->has_layout)
        tell_of_row(logging, MT_SEGMENT_FREED, changes, MT_OTHER);
}

static void tell_oom(logger *logging, const mt_changes *changes) {
    const mt_query *query = logging->query;
    if (logging->ooms == query->facts->ooms.count ||
        query->facts->ooms.items[logging->ooms].event + 1 != changes->position)
        return;
    const mt_oom_row *oom = &query->facts->ooms.items[logging->ooms++];
    mt_remainder remainder = mt_remainder_at(query, changes->position, changes->microseconds,
                                             mt_accounted(&changes->totals), MT_UNKNOWN);
    tell(logging, &(mt_action){MT_OUT_OF_MEMORY, 0, oom->size, changes->microseconds,
                               stack_of(logging, oom->context), MT_OTHER, remainder.card_free});
}

static void tell_all(logger *logging) {
    mt_changes changes = mt_changes_of(logging->query->index, logging->query->device);
    for (size_t next = 0; changes.position < logging->state.position && mt_next_change(&changes);) {
        while (next < logging->segment_changes.count &&
               logging->segment_changes.items[next].event < changes.position)
            tell_segment(logging, &logging->segment_changes.items[next++], changes.microseconds);
        if (changes.kind == MT_TENSOR_BORN || changes.kind == MT_TENSOR_DIED)
            tell_tensor(logging, &changes);
        else if (changes.kind == MT_OOM_CHANGE)
            tell_oom(logging, &changes);
    }
}

static void invent_segments(const mt_state *state, mt_segments *segments) {
    uint64_t end = 0;
    MT_EACH(tensor, state->tensors) {
        uint64_t size = (uint64_t)tensor->bytes;
        mt_segment *segment = MT_APPEND(*segments);
        *segment = (mt_segment){.address = tensor->address, .size = size, .used = size};
        *MT_APPEND(segment->blocks) = (mt_placed_block){0, size, tensor->born, .role = tensor->role};
        end = mt_larger(end, tensor->address + size);
    }
    int64_t cache = mt_cache_of(&state->totals);
    if (cache > 0)
        *MT_APPEND(*segments) = (mt_segment){.address = end, .size = (uint64_t)cache};
}

static int by_address(const void *a, const void *b) {
    return mt_compare(((const mt_segment *)a)->address, ((const mt_segment *)b)->address);
}

static void list(mt_query *query, mt_gpu *gpu, void *argument) {
    mt_action_log *log = argument;
    logger logging = {query,
                      log,
                      mt_state_at(query, gpu->moment.position),
                      .tree = {query->trace->reader, &log->stacks, .with_native = false},
                      .stacks = mt_allocate(mt_context_count(query), sizeof(uint32_t)),
                      .births = mt_rows_born(&query->index->rows, 0, MT_NEVER)};
    logging.has_layout = mt_lay_out_segments(query, &logging.state, true, &log->segments);
    if (logging.has_layout)
        list_segment_changes(&logging);
    else
        invent_segments(&logging.state, &log->segments);
    tell_all(&logging);
    MT_SORT(log->segments, by_address);
    MT_EACH(segment, log->segments)
        MT_EACH(block, segment->blocks)
            block->stack = stack_of(&logging, mt_tensor_born(&logging.state, block->born)->context->id);
    mt_state_free(&logging.state);
    mt_tree_builder_free(&logging.tree);
    free(logging.stacks);
    free(logging.segment_changes.items);
    free(logging.parts.items);
    free(logging.live.slots);
}

mt_error mt_list_actions(mt_gpu *gpu, mt_action_log *log) {
    return mt_with_query(gpu, list, log);
}
