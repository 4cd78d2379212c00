/* Cuts events into stretches, by what the job is doing. */
#include "report/index/timeline.h"

#define LOADER_RANGE_PREFIX "enumerate(Data"

static mt_stretch *current(const mt_timeline_builder *builder) {
    return &builder->stretches.items[builder->stretches.count - 1];
}

static mt_stretch *begin(mt_timeline_builder *builder, mt_activity activity, uint64_t start) {
    mt_stretch *stretch = MT_APPEND_LONG(builder->stretches);
    *stretch = (mt_stretch){
        .activity = activity, .start = start, .microseconds = builder->microseconds, .data_start = MT_NEVER};
    return stretch;
}

static bool is_paced_by_host(const mt_replay *replay) {
    return replay->trace->is_host_view && replay->trace->runs_on_cpu;
}

static int64_t total_allocated(const mt_replay *replay) {
    if (is_paced_by_host(replay))
        return replay->totals[MT_HOST_DEVICE].allocated;
    int64_t total = 0;
    for (size_t device = 0; device < MT_HOST_DEVICE; device++)
        total += replay->totals[device].allocated;
    return total;
}

/* With no data loader to tell, a batch is what was made since the last phase and is still there for the
 * call; or, if any of that came from the host, that part. */
static uint64_t first_of_batch(const mt_replay *replay, uint64_t since) {
    uint64_t first = MT_NEVER, first_uploaded = MT_NEVER;
    for (const mt_block *block = replay->tensors.newest; block && block->born >= since;
         block = block->older) {
        const mt_context *facts = replay->trace->contexts[block->context].facts;
        if (facts->outermost_module || !mt_sets_pace(replay->trace, facts))
            continue;
        first = block->born;
        if (block->is_uploaded)
            first_uploaded = block->born;
    }
    return first_uploaded != MT_NEVER ? first_uploaded : first;
}

/* In a job that trains, a forward pass is one stretch however many calls and losses it has. */
static bool is_in_open_forward(const mt_timeline_builder *builder) {
    return builder->has_backward && current(builder)->activity == MT_IN_MODULE &&
           current(builder)->uses_gradients;
}

/* An optimizer step that runs forward and backward itself has not begun its update yet. */
static void enter_closure(mt_timeline_builder *builder) {
    if (builder->awaits_closure && current(builder)->activity == MT_IN_OPTIMIZER) {
        if (current(builder)[-1].activity == MT_BETWEEN)
            builder->stretches.count--;
        current(builder)->activity = MT_BETWEEN;
    }
    builder->awaits_closure = false;
}

/* A look at one batch, before the model was built, does not end setup. */
static bool was_only_a_look(const mt_timeline_builder *builder, const mt_replay *replay) {
    return builder->stretches.count == 1 && total_allocated(replay) / 2 > builder->allocated_at_loader;
}

static void begin_call(mt_timeline_builder *builder, const mt_replay *replay, uint64_t number, bool is_new) {
    enter_closure(builder);
    mt_stretch *before = current(builder);
    if (builder->stretches.count == 1) {
        if (was_only_a_look(builder, replay))
            before->data_start = MT_NEVER;
    } else if (before->activity == MT_BETWEEN && !before->has_loader) {
        before->data_start = first_of_batch(replay, before->start);
    }
    builder->has_modules = true;
    begin(builder, MT_IN_MODULE, number)->begins_call = is_new;
}

/* By the first allocation or the majority, since some operators turn gradients on for themselves. */
static void add_to_call(mt_stretch *call, const mt_context_traits *context) {
    call->module = context->facts->outermost_module;
    call->is_checkpointed |= context->is_checkpointed;
    call->gradient_votes += context->facts->flags & MT_CONTEXT_GRAD_ENABLED ? 1 : -1;
    call->uses_gradients |= call->gradient_votes > 0;
}

/* An attach that comes within a backward pass misses the marks around it. */
static void follow_unmarked_backward(mt_timeline_builder *builder, const mt_event *event) {
    bool is_inside = event->context->facts->flags & MT_CONTEXT_IN_BACKWARD;
    if (is_inside && !builder->has_backward) {
        begin(builder, MT_IN_BACKWARD, event->number);
        builder->is_in_unmarked_backward = builder->has_backward = builder->began_mid_step = true;
    } else if (!is_inside && builder->is_in_unmarked_backward) {
        begin(builder, MT_BETWEEN, event->number);
        builder->is_in_unmarked_backward = false;
    }
}

/* The first step after an attach is whole only if all of its forward pass was seen. */
static void follow_first_step(mt_timeline_builder *builder, const mt_event *event) {
    mt_activity activity = current(builder)->activity;
    builder->is_in_unmarked_backward &= activity == MT_IN_BACKWARD && builder->backward_depth == 0;
    builder->is_past_first_backward |= builder->has_backward && activity != MT_IN_BACKWARD;
    if (builder->is_past_first_backward)
        return;
    bool frees_older = event->meaning == MT_TENSOR_DIED && event->block->born < builder->attached_at;
    builder->began_mid_step |= activity == MT_IN_BACKWARD && (frees_older || !builder->has_modules);
}

static void add_request(mt_timeline_builder *builder, const mt_replay *replay, const mt_event *event) {
    const mt_context *facts = event->context->facts;
    bool grad_enabled = facts->flags & MT_CONTEXT_GRAD_ENABLED;
    if (replay->trace->is_attached)
        follow_unmarked_backward(builder, event);
    mt_activity activity = current(builder)->activity;
    bool are_threads_known = builder->optimizer_thread && facts->thread;
    bool is_beside_update =
        activity == MT_IN_OPTIMIZER && are_threads_known && facts->thread != builder->optimizer_thread;
    if (activity == MT_IN_BACKWARD || is_in_open_forward(builder) || is_beside_update) {
        /* It belongs to what is going on. */
    } else if (facts->outermost_module) {
        if (activity != MT_IN_MODULE) /* It is a closure's, or another thread's allocation came between. */
            begin_call(builder, replay, event->number, activity == MT_IN_OPTIMIZER);
        add_to_call(current(builder), event->context);
    } else if (activity == MT_IN_MODULE && (grad_enabled || current(builder)->uses_gradients)) {
        begin(builder, MT_BETWEEN, event->number);
    }
    mt_stretch *stretch = current(builder);
    stretch->last_request = event->number + 1;
    stretch->ends_in_oom = event->meaning == MT_TENSOR_REFUSED;
}

static void add_loader(mt_timeline_builder *builder, const mt_replay *replay, uint64_t number) {
    if (current(builder)->activity == MT_IN_MODULE)
        begin(builder, MT_BETWEEN, number);
    mt_stretch *stretch = current(builder);
    if (stretch->activity != MT_BETWEEN || (stretch->has_loader && !was_only_a_look(builder, replay)))
        return;
    stretch->has_loader = true;
    stretch->data_start = number;
    if (builder->stretches.count == 1)
        builder->allocated_at_loader = total_allocated(replay);
}

static void add_range(mt_timeline_builder *builder, const mt_replay *replay, const mt_event *event) {
    const char *name = mt_string(replay->trace->reader, event->record.range.name);
    bool begins = event->record.type == MT_RANGE_BEGIN;
    if (begins && mt_starts_with(name, LOADER_RANGE_PREFIX))
        add_loader(builder, replay, event->number);
    if (!mt_starts_with(name, MT_RANGE_OPTIMIZER_PREFIX))
        return;
    /* An optimizer may also run inside backward, from a hook on each parameter. */
    if (begins && builder->optimizer_depth++ == 0 && builder->backward_depth == 0) {
        begin(builder, MT_IN_OPTIMIZER, event->number);
        builder->optimizer_thread = event->record.range.thread;
        builder->awaits_closure = true;
    } else if (!begins && builder->optimizer_depth > 0 && --builder->optimizer_depth == 0) {
        current(builder)->ends_update = true;
        builder->awaits_closure = false;
        if (builder->backward_depth == 0)
            begin(builder, MT_BETWEEN, event->number + 1);
        builder->is_past_first_update = true;
        builder->began_mid_step |= builder->attached_at && !builder->has_backward && !builder->has_modules;
    }
}

static void add_mark(mt_timeline_builder *builder, const mt_replay *replay, const mt_event *event) {
    switch (event->record.mark.kind) {
    case MT_MARK_BACKWARD_BEGIN:
        enter_closure(builder);
        builder->has_backward = true;
        if (builder->backward_depth++ == 0)
            begin(builder, MT_IN_BACKWARD, event->number);
        break;
    case MT_MARK_BACKWARD_END:
        if (builder->backward_depth > 0 && --builder->backward_depth == 0)
            begin(builder, builder->optimizer_depth > 0 ? MT_IN_OPTIMIZER : MT_BETWEEN, event->number + 1);
        break;
    case MT_MARK_MODULE_CALL:
    case MT_MARK_HOST_MODULE_CALL:
        /* In an update, only the allocation that follows tells a closure from another thread's call. */
        if (builder->backward_depth == 0 && !is_in_open_forward(builder) &&
            current(builder)->activity != MT_IN_OPTIMIZER &&
            (event->record.mark.kind == MT_MARK_HOST_MODULE_CALL) == is_paced_by_host(replay))
            begin_call(builder, replay, event->number, true);
        break;
    case MT_MARK_GPU_BEGINS: /* The open ranges begin again. */
        builder->optimizer_depth = 0;
        break;
    case MT_MARK_ATTACHED:
        builder->attached_at = event->number;
        begin(builder, MT_BETWEEN, event->number + 1);
        break;
    case MT_MARK_EVAL_MODE:
        current(builder)->is_eval_mode = true;
        break;
    case MT_MARK_SHUTDOWN:
        begin(builder, MT_AFTER_SHUTDOWN, event->number);
        break;
    default:
        break;
    }
}

/* A gap keeps the begin or end of a pass or an update only if that reaches out of it. */
static void follow_depths_in_gap(mt_timeline_builder *builder, const mt_replay *replay,
                                 const mt_record *record) {
    bool is_mark = record->type == MT_MARK;
    bool is_of_update =
        (record->type == MT_RANGE_BEGIN || record->type == MT_RANGE_END) && !record->range.track &&
        mt_starts_with(mt_string(replay->trace->reader, record->range.name), MT_RANGE_OPTIMIZER_PREFIX);
    if (is_mark && record->mark.kind == MT_MARK_BACKWARD_BEGIN)
        builder->backward_depth++;
    else if (is_mark && record->mark.kind == MT_MARK_BACKWARD_END)
        builder->backward_depth -= builder->backward_depth > 0;
    else if (is_of_update && record->type == MT_RANGE_BEGIN)
        builder->optimizer_depth++;
    else if (is_of_update)
        builder->optimizer_depth -= builder->optimizer_depth > 0;
}

static void begin_gap(mt_timeline_builder *builder, const mt_event *event) {
    if (current(builder)->last_request == 0)
        enter_closure(builder);
    builder->awaits_closure = false;
    builder->optimizer_thread = 0;
    /* A gap does not count the update of a second optimizer, which the first left to end the step. */
    mt_stretch *last = current(builder);
    if (last->activity == MT_IN_OPTIMIZER && builder->has_backward) {
        const mt_stretch *before =
            last - 1 - (last[-1].activity == MT_BETWEEN && builder->stretches.count > 2);
        last->ends_update |= before->ends_update || (before->updates && before->is_after_update);
    }
    builder->gap_start = event->number;
    builder->gap_microseconds = event->record.time;
}

static void add_left_out(mt_timeline_builder *builder, const mt_gap_pace *pace) {
    current(builder)->is_cut = true;
    uint64_t start = current(builder)->start;
    mt_stretch *gap = begin(builder, MT_LEFT_OUT, builder->gap_start > start ? builder->gap_start : start);
    gap->microseconds = builder->gap_microseconds;
    gap->is_after_update = pace->is_after_update;
    gap->is_after_backward = pace->is_after_backward;
    gap->updates = (uint32_t)pace->updates;
    gap->backwards = (uint32_t)pace->backwards;
    gap->calls = (uint32_t)pace->calls;
}

static void end_gap(mt_timeline_builder *builder, const mt_event *event) {
    mt_gap_pace pace = event->record.gap_pace;
    builder->has_modules |= pace.calls > 0;
    builder->has_backward |= pace.backwards > 0 || builder->backward_depth > 0;
    builder->is_past_first_update |= pace.updates > 0;
    mt_activity before = current(builder)->activity;
    mt_activity now = builder->backward_depth    ? MT_IN_BACKWARD
                      : builder->optimizer_depth ? MT_IN_OPTIMIZER
                                                 : MT_BETWEEN;

    /* An update from hooks ends its step only with the backward pass that it is in. */
    bool update_goes_on = now == MT_IN_BACKWARD && pace.updates && pace.is_after_update;
    pace.updates -= update_goes_on;
    pace.is_after_update &= !update_goes_on;
    bool has_moved = pace.updates || pace.backwards || pace.calls;
    if (has_moved)
        add_left_out(builder, &pace);
    if (has_moved || (now != before && !(now == MT_BETWEEN && before == MT_IN_MODULE))) {
        begin(builder, now, event->number + 1);
        builder->awaits_closure = now == MT_IN_OPTIMIZER;
    }
    current(builder)->ends_update |= update_goes_on;
}

/* Batches are received and pinned on threads of their own, at any time. */
static bool is_telling_request(const mt_replay *replay, const mt_event *event) {
    return (event->meaning == MT_TENSOR_BORN || event->meaning == MT_TENSOR_REFUSED) &&
           mt_sets_pace(replay->trace, event->context->facts) &&
           (!event->block || event->block->host.kind == MT_HOST_PRIVATE);
}

void mt_timeline_add(mt_timeline_builder *builder, const mt_replay *replay, const mt_event *event) {
    if (builder->stretches.count == 0)
        begin(builder, MT_BETWEEN, 0);
    builder->microseconds = event->record.time;
    if (replay->recomputing_since != MT_NEVER)
        current(builder)->last_recompute = event->number + 1;
    if (current(builder)->activity == MT_AFTER_SHUTDOWN || replay->is_restating ||
        (replay->is_before_gpu && !is_paced_by_host(replay)))
        return;
    mt_record_type type = event->record.type;
    if (type == MT_GAP_BEGIN)
        begin_gap(builder, event);
    else if (replay->is_in_gap)
        follow_depths_in_gap(builder, replay, &event->record);
    else if (type == MT_GAP_END)
        end_gap(builder, event);
    else if (is_telling_request(replay, event))
        add_request(builder, replay, event);
    else if ((type == MT_RANGE_BEGIN || type == MT_RANGE_END) && !event->record.range.track)
        add_range(builder, replay, event);
    else if (type == MT_MARK)
        add_mark(builder, replay, event);
    else if (type == MT_UPLOAD)
        current(builder)->has_upload = true;
    if (replay->trace->is_attached)
        follow_first_step(builder, event);
}
