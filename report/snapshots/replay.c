#include "report/snapshots/replay.h"

#include "report/snapshots/block_sizes.h"
#include "report/snapshots/phases.h"
#include "report/snapshots/values.h"

#include <inttypes.h>

/* No card holds this much, and the bound keeps the index's sums from overflowing. */
#define MOST_BYTES (MT_MAX_SIZE << 4)

/* Names the memory that is mapped at an address, since it has none of its own. */
#define PHYSICAL_NAME(address) ((address) | UINT64_C(1) << 62)

typedef struct {
    uint64_t key; /* the address plus one */
    uint64_t size;
    bool is_live, is_pending;
} block;

typedef struct {
    const mt_snapshot_device *of;
    const mt_allocator_rules *rules;
    mt_output *out;
    mt_history_scan scan;
    mt_stacks_cache stacks;
    mt_training training;
    mt_phases phases;
    mt_extent_set segments, final_segments, large_blocks;
    mt_map blocks;
    bool is_rewinding; /* so nothing is written */
    uint64_t allocated, reserved;
    uint64_t checked, misjudged; /* bytes of survivors, and those by which the rules missed their sizes */
} replay;

static void refuse(replay *r, mt_error error) {
    r->out->error = r->out->error ? r->out->error : error;
}

static void check_totals(replay *r) {
    if (r->segments.count > MT_MOST_SEGMENTS)
        refuse(r, MT_OVERSIZED_SNAPSHOT("segments"));
    if (r->allocated > MOST_BYTES || r->reserved > MOST_BYTES)
        refuse(r, MT_DAMAGED_SNAPSHOT("it holds more than any card"));
}

static uint64_t define_context(replay *r, mt_context context) {
    return mt_output_definition(r->out, (mt_record){MT_CONTEXT, .context = context});
}

static uint64_t define_owner(replay *r, uint32_t number) {
    const mt_snapshot_owner *owner = &r->of->snapshot->owners.items[number];
    return mt_output_definition(r->out,
                                (mt_record){MT_OWNER, .owner = {r->of->device, owner->stream,
                                                                .pool = {owner->pool[0], owner->pool[1]}}});
}

static void write_segment(replay *r, const mt_extent *segment) {
    mt_context facts = mt_context_of_stack(&r->phases, segment->stack);
    facts.flags = (facts.flags & MT_CONTEXT_IN_BACKWARD) | MT_CONTEXT_SEGMENT;
    facts.native = 0;
    const uint64_t *pool = r->of->snapshot->owners.items[segment->owner].pool;
    if (pool[0] || pool[1]) /* Only a graph's own pool has the first half of an id. */
        facts.flags |= MT_CONTEXT_IN_POOL | (pool[0] ? MT_CONTEXT_IN_CAPTURE : 0);
    uint64_t size = segment->end - segment->start, context = define_context(r, facts);
    uint64_t name = segment->is_expandable ? PHYSICAL_NAME(segment->start) : segment->start;
    mt_output_event(
        r->out, (mt_record){MT_CUDA_ALLOC,
                            .alloc = {name, size, context,
                                      .kind = segment->is_expandable ? MT_MEMORY_PHYSICAL : MT_MEMORY_DEVICE,
                                      .owner = define_owner(r, segment->owner)}});
    if (segment->is_expandable)
        mt_output_event(r->out, (mt_record){MT_MAP, .map = {segment->start, size, name}});
}

static bool add_segment(replay *r, mt_extent segment) {
    if (!mt_add_extent(&r->segments, segment))
        return false;
    r->reserved += segment.end - segment.start;
    check_totals(r);
    if (!r->is_rewinding)
        write_segment(r, &segment);
    return true;
}

/* An expandable segment may lose any part of what was mapped at once. */
static void release_range(replay *r, uint64_t start, uint64_t end) {
    for (mt_extent *found; (found = mt_first_extent(&r->segments, start, end));) {
        mt_extent whole = *found, before = whole, after = whole;
        mt_remove_extent(&r->segments, found);
        r->reserved -= whole.end - whole.start;
        if (!r->is_rewinding && whole.is_expandable)
            mt_output_event(r->out, (mt_record){MT_UNMAP, .unmap.address = whole.start});
        if (!r->is_rewinding)
            mt_output_event(r->out, (mt_record){MT_CUDA_FREE, .free.address = whole.is_expandable
                                                                                  ? PHYSICAL_NAME(whole.start)
                                                                                  : whole.start});
        before.end = start;
        after.start = end;
        add_segment(r, before);
        add_segment(r, after);
    }
}

/* Older releases give a segment's pool only in the snapshot itself, and not in its history. */
static uint32_t owner_of(const replay *r, const mt_extent *segment) {
    const mt_extent *final = mt_first_extent(&r->final_segments, segment->start, segment->end);
    const mt_snapshot_owner *owners = r->of->snapshot->owners.items, *own = &owners[segment->owner];
    bool is_same = final && owners[final->owner].stream == own->stream &&
                   (final->is_expandable || (final->start == segment->start && final->end == segment->end));
    return is_same && !own->pool[0] && !own->pool[1] ? final->owner : segment->owner;
}

static void follow_segment(replay *r, const mt_snapshot_entry *entry) {
    mt_snapshot_action action = entry->action;
    if (action < MT_ACTION_SEGMENT_ALLOC || action > MT_ACTION_SEGMENT_UNMAP)
        return;
    bool is_made = action == MT_ACTION_SEGMENT_ALLOC || action == MT_ACTION_SEGMENT_MAP;
    mt_extent segment = {entry->address, entry->address + entry->size, is_made ? entry->stack : MT_NO_STACK,
                         entry->owner, action >= MT_ACTION_SEGMENT_MAP};
    segment.owner = owner_of(r, &segment);
    release_range(r, segment.start, segment.end);
    if (is_made != r->is_rewinding)
        add_segment(r, segment);
}

/* Undoes the history, from the segments at its end. */
static void restate_segments(replay *r) {
    r->is_rewinding = true;
    MT_EACH(each, r->of->segments) {
        mt_extent segment = {each->address, each->address + each->size, each->stack, each->owner,
                             each->is_expandable};
        if (each->size > 0 && !(add_segment(r, segment) && mt_add_extent(&r->final_segments, segment)))
            refuse(r, MT_DAMAGED_SNAPSHOT("its segments overlap"));
    }
    for (uint32_t place = r->of->history.count; place-- > 0 && !r->out->error;) {
        mt_snapshot_entry entry = mt_entry_at(r->of, place);
        follow_segment(r, &entry);
    }
    r->is_rewinding = false;
    for (const mt_extent *each = mt_first_extent(&r->segments, 0, UINT64_MAX); each && !r->out->error;
         each = mt_first_extent(&r->segments, each->end, UINT64_MAX))
        write_segment(r, each);
}

static void forget_extent(replay *r, uint64_t address) {
    mt_extent *extent = mt_first_extent(&r->large_blocks, address, address + 1);
    if (extent && extent->start == address)
        mt_remove_extent(&r->large_blocks, extent);
}

static void add_block(replay *r, uint64_t address, uint64_t size, bool is_pending) {
    block *added = mt_checked(mt_map_enter(&r->blocks, address + 1, sizeof *added));
    *added = (block){address + 1, size, !is_pending, is_pending};
    r->allocated += is_pending ? 0 : size;
    check_totals(r);
    if (size > MT_LARGEST_SMALL_BLOCK)
        mt_add_extent(&r->large_blocks, (mt_extent){.start = address, .end = address + size});
}

/* A block that is not yet complete waits on other streams. */
static void free_block(replay *r, uint64_t address, bool is_complete) {
    block *freed = mt_map_find(&r->blocks, address + 1, sizeof *freed);
    if (!freed)
        return;
    if (freed->is_live) {
        mt_output_event(r->out, (mt_record){MT_BLOCK_FREE, .free.address = address});
        r->allocated -= freed->size;
    }
    if (freed->is_pending == is_complete)
        mt_output_event(r->out, (mt_record){is_complete ? MT_PENDING_END : MT_PENDING,
                                            .pending = {address, freed->size}});
    *freed = (block){freed->key, freed->size, .is_pending = true};
    if (!is_complete)
        return;
    if (freed->size > MT_LARGEST_SMALL_BLOCK)
        forget_extent(r, address);
    mt_map_remove(&r->blocks, freed, sizeof *freed);
}

static void write_tensor(replay *r, uint64_t address, uint64_t size, mt_context context, mt_label_kind label,
                         bool is_older) {
    mt_output_event(r->out, (mt_record){MT_BLOCK_ALLOC, .alloc = {address, size, define_context(r, context),
                                                                  .restated = is_older}});
    if (label)
        mt_output_event(r->out, (mt_record){MT_LABEL, .label = {address, .size = size, .kind = label}});
}

static void restate_block(replay *r, const mt_older_block *older) {
    forget_extent(r, older->address);
    uint64_t size = older->size ? older->size
                                : mt_size_of_block(r->rules, &r->segments, &r->large_blocks, older->address,
                                                   mt_round_request(r->rules, older->requested));
    add_block(r, older->address, size, older->is_pending);
    if (older->is_pending) {
        mt_output_event(r->out, (mt_record){MT_PENDING, .pending = {older->address, size}});
        return;
    }
    mt_context context = mt_context_of_stack(&r->phases, older->stack);
    if (!context.python && !context.native && r->of->history.count > 0)
        context.flags |= MT_CONTEXT_BEFORE_ATTACH;
    uint16_t traits = mt_study_stack(&r->stacks, older->stack).traits;
    if (!(traits & MT_STACK_HAS_NATIVE) && mt_is_size_of_workspace(older->requested))
        context.outermost_module = 0; /* So that it is not taken for an activation. */
    write_tensor(r, older->address, size, context,
                 mt_label_by_stack(&r->training, traits, older->requested, true, older->size > 0), true);
}

/* Each one's size depends on where the next begins. */
static void restate_blocks(replay *r) {
    MT_EACH(older, r->scan.older)
        if (mt_larger(older->size, older->requested) > MT_LARGEST_SMALL_BLOCK)
            mt_add_extent(&r->large_blocks, (mt_extent){.start = older->address, .end = older->address + 1});
    MT_EACH(older, r->scan.older)
        restate_block(r, older);
}

static void allocate(replay *r, uint32_t place, const mt_snapshot_entry *entry) {
    free_block(r, entry->address, true); /* The history may lack its free. */
    uint64_t size = mt_size_of_block(r->rules, &r->segments, &r->large_blocks, entry->address,
                                     mt_round_request(r->rules, entry->size));
    const mt_survivor *survivor = mt_survivor_of(&r->scan, place);
    if (survivor) {
        r->checked += survivor->size;
        r->misjudged += mt_magnitude((int64_t)(survivor->size - size));
        size = survivor->size;
    }
    add_block(r, entry->address, size, false);
    uint16_t traits = mt_study_stack(&r->stacks, entry->stack).traits;
    mt_context context = mt_context_of_stack(&r->phases, entry->stack);
    if (survivor && mt_passes_for_workspace(&r->training, traits, entry->size, place))
        context.flags |= MT_CONTEXT_WORKSPACE;
    write_tensor(r, entry->address, size, context,
                 mt_label_by_stack(&r->training, traits, entry->size, false, survivor != NULL), false);
    mt_follow_allocation(&r->phases, place);
}

static void run_out(replay *r, const mt_snapshot_entry *entry) {
    if (entry->address)
        mt_output_event(r->out,
                        (mt_record){MT_SAMPLE, .sample = {r->of->device, MT_SAMPLE_NO_PROCESS_FIGURE,
                                                          .used = mt_smaller(r->reserved, MT_MAX_SIZE - 1),
                                                          .free = entry->address - 1}});
    uint64_t context = define_context(r, mt_context_of_stack(&r->phases, entry->stack));
    mt_output_event(
        r->out, (mt_record){MT_OOM, .oom = {entry->size, context, .owner = define_owner(r, entry->owner)}});
}

static bool has_action(const replay *r, mt_snapshot_action action) {
    for (uint32_t place = 0; place < r->of->history.count; place++)
        if (mt_entry_at(r->of, place).action == action)
            return true;
    return false;
}

static bool completes_next(const replay *r, uint32_t place, uint64_t address) {
    mt_snapshot_entry next = mt_entry_at(r->of, (uint32_t)mt_smaller(place + 1, r->of->history.count - 1));
    return next.action == MT_ACTION_FREE_COMPLETED && next.address == address;
}

static void follow_history(replay *r) {
    bool has_completions = has_action(r, MT_ACTION_FREE_COMPLETED);
    for (uint32_t place = 0; place < r->of->history.count && !r->out->error; place++) {
        mt_snapshot_entry entry = mt_entry_at(r->of, place);
        mt_follow_phases(&r->phases, place, &entry);
        if (entry.action == MT_ACTION_ALLOC)
            allocate(r, place, &entry);
        else if (entry.action == MT_ACTION_FREE_REQUESTED)
            free_block(r, entry.address, !has_completions || completes_next(r, place, entry.address));
        else if (entry.action == MT_ACTION_FREE_COMPLETED)
            free_block(r, entry.address, true);
        else if (entry.action == MT_ACTION_OOM)
            run_out(r, &entry);
        else
            follow_segment(r, &entry);
    }
    mt_end_phases(&r->phases);
}

static void write_properties(replay *r, bool has_older_segments) {
    const char *settings = mt_snapshot_text(r->of->snapshot, r->rules->text);
    mt_output_property(r->out, MT_SNAPSHOT,
                       r->of->history.count == 0 ? MT_HISTORY_NONE
                       : has_older_segments      ? MT_HISTORY_PARTIAL
                                                 : MT_HISTORY_WHOLE);
    if (*settings)
        mt_output_property(r->out, "allocator_settings", settings);
    if (r->phases.first_time)
        mt_output_property(r->out, "unix_time",
                           mt_format("%" PRIu64, r->phases.first_time / 1000000 % UINT32_MAX));
    if (r->scan.is_incomplete)
        mt_output_property(r->out, MT_SNAPSHOT_DOUBT, MT_DOUBT_OF_ENTRIES);
    else if (r->misjudged > r->checked / 100)
        mt_output_property(r->out, MT_SNAPSHOT_DOUBT, MT_DOUBT_OF_SIZES);
}

static void write_trace(replay *r) {
    r->training = mt_infer_training(r->of, &r->scan, &r->stacks);
    mt_begin_phases(&r->phases);
    define_context(r,
                   mt_context_of_stack(&r->phases, MT_NO_STACK)); /* Even with no tensor, it is PyTorch's. */
    restate_segments(r);
    restate_blocks(r);
    bool has_older = r->segments.count > 0 || r->scan.older.count > 0;
    /* A history that begins in the midst of training is read as an attach is. */
    if (has_older && r->training.has_work && !r->training.has_setup) {
        mt_output_property(r->out, "attached", MT_OLDER_LISTED);
        mt_output_mark(r->out, MT_MARK_ATTACHED);
    }
    follow_history(r);
    mt_output_mark(r->out, MT_MARK_DETACHED);
    write_properties(r, has_older);
}

void mt_replay_device(const mt_snapshot_device *of, mt_output *out) {
    replay r = {of, &of->snapshot->rules, out, .stacks = {.snapshot = of->snapshot, .out = out}};
    r.phases = (mt_phases){of, &r.scan, &r.training, &r.stacks, .out = out};
    out->error = mt_scan_history(of, &r.scan);
    if (!out->error)
        write_trace(&r);
    mt_history_scan_free(&r.scan);
    mt_stacks_cache_free(&r.stacks);
    mt_keys_free(&r.training.trained_sizes);
    mt_extent_set_free(&r.segments);
    mt_extent_set_free(&r.final_segments);
    mt_extent_set_free(&r.large_blocks);
    free(r.blocks.slots);
}
