#include "report/snapshots/phases.h"

static const mt_snapshot_annotation *annotation_at(const mt_phases *phases, uint32_t place) {
    mt_snapshot *snapshot = phases->of->snapshot;
    mt_note_use(&snapshot->tables, sizeof(uint64_t));
    return place < snapshot->all_annotations.count && phases->first_time
               ? MT_MEMBER(snapshot, annotations, MT_OF_ANNOTATIONS, snapshot->all_annotations, place)
               : NULL;
}

static const char *name_of(const mt_phases *phases, const mt_snapshot_annotation *annotation) {
    return mt_snapshot_text(phases->of->snapshot, annotation->name);
}

/* Annotations have a buffer of their own, which may reach further back than the history. One range that was
 * open at the history's start is kept. */
void mt_begin_phases(mt_phases *phases) {
    phases->first_time = phases->of->history.count ? mt_entry_at(phases->of, 0).time : 0;
    phases->backward_caller = phases->training->backward_caller;
    const mt_snapshot_annotation *each;
    for (uint32_t place = 0; (each = annotation_at(phases, place)); place++) {
        if (each->time < phases->first_time)
            phases->next_annotation = place + !each->is_start;
        phases->has_annotated_updates |= mt_starts_with(name_of(phases, each), MT_RANGE_OPTIMIZER_PREFIX);
    }
}

static void set_time(mt_phases *phases, uint64_t time) {
    phases->out->time = mt_larger(phases->out->time, mt_less(time, phases->first_time) % MT_MAX_SIZE);
}

static void end_backward(mt_phases *phases) {
    if (phases->is_in_backward) {
        mt_output_mark(phases->out, MT_MARK_BACKWARD_END);
        phases->backward_caller = phases->training->backward_caller;
    }
    phases->is_in_backward = false;
}

static void end_update(mt_phases *phases) {
    if (phases->update)
        mt_output_event(phases->out, (mt_record){MT_RANGE_END, .range.name = phases->update});
    phases->update = 0;
}

static void begin_update(mt_phases *phases, const char *optimizer) {
    if (phases->update || phases->has_annotated_updates || !phases->training->shows_updates)
        return;
    phases->update = mt_output_string(
        phases->out, mt_format(MT_RANGE_OPTIMIZER_PREFIX "%s.step", optimizer ? optimizer : ""));
    mt_output_event(phases->out, (mt_record){MT_RANGE_BEGIN, .range.name = phases->update});
}

static void follow_annotations(mt_phases *phases, uint64_t until) {
    for (const mt_snapshot_annotation *next;
         (next = annotation_at(phases, phases->next_annotation)) && next->time + !next->is_start <= until;
         phases->next_annotation++) {
        const char *name = name_of(phases, next);
        set_time(phases, next->time);
        if (mt_starts_with(name, "Optimizer.") || mt_starts_with(name, "enumerate(Data")) {
            end_backward(phases);
            phases->is_in_call = false;
        }
        mt_output_event(phases->out, (mt_record){next->is_start ? MT_RANGE_BEGIN : MT_RANGE_END,
                                                 .range.name = mt_output_string(phases->out, name)});
    }
}

/* Autograd's thread runs hooks and recomputations, whose stacks begin in other functions than the job's. */
static bool is_on_jobs_thread(const mt_phases *phases, const mt_stack_facts *stack) {
    if (!stack->root || mt_begins_backward(phases->training, stack->traits))
        return false;
    return !phases->is_in_backward || !phases->root || stack->root == phases->root ||
           stack->traits & (MT_STACK_CALLS_BACKWARD | MT_STACK_MAKES_WEIGHTS);
}

static void leave_what_stack_is_not_in(mt_phases *phases, const mt_stack_facts *stack) {
    end_backward(phases);
    if (!(stack->traits & MT_STACK_IN_OPTIMIZER))
        end_update(phases);
    phases->is_in_call &= stack->traits & MT_STACK_IN_MODULE && stack->call == phases->call;
}

static void follow_request(mt_phases *phases, uint32_t number, const mt_stack_facts *stack) {
    if (mt_begins_backward(phases->training, stack->traits) && !phases->is_in_backward) {
        end_update(phases);
        mt_output_mark(phases->out, MT_MARK_BACKWARD_BEGIN);
        phases->is_in_backward = true;
        phases->is_in_call = false;
    }
    if (!is_on_jobs_thread(phases, stack))
        return;
    leave_what_stack_is_not_in(phases, stack);
    phases->root = stack->root;
    if (stack->traits & MT_STACK_CALLS_BACKWARD)
        phases->backward_caller = number;
    if (stack->traits & MT_STACK_IN_OPTIMIZER)
        begin_update(phases, stack->optimizer);
    if (stack->traits & MT_STACK_IN_MODULE && !phases->is_in_call) {
        mt_output_mark(phases->out, MT_MARK_MODULE_CALL);
        phases->is_in_call = true;
        phases->call = stack->call;
    }
}

static bool is_request(const mt_snapshot_entry *entry) {
    return entry->action == MT_ACTION_ALLOC || entry->action == MT_ACTION_OOM;
}

void mt_follow_phases(mt_phases *phases, uint32_t place, const mt_snapshot_entry *entry) {
    follow_annotations(phases, entry->time);
    set_time(phases, phases->first_time ? entry->time : place);
    bool is_telling_free = entry->action == MT_ACTION_FREE_REQUESTED && phases->scan->has_free_stacks;
    if (!is_request(entry) && !is_telling_free)
        return;
    mt_stack_facts stack = mt_study_stack(phases->stacks, entry->stack);
    if (!is_telling_free)
        follow_request(phases, entry->stack, &stack);
    else if (phases->root && stack.root == phases->root && is_on_jobs_thread(phases, &stack))
        leave_what_stack_is_not_in(phases, &stack);
}

/* Where frees have no stacks of their own, a pass ends with its last request, before zero_grad may come. */
void mt_follow_allocation(mt_phases *phases, uint32_t place) {
    if (!phases->is_in_backward || phases->scan->has_free_stacks || phases->has_annotated_updates)
        return;
    while (++place < phases->of->history.count) {
        mt_snapshot_entry next = mt_entry_at(phases->of, place);
        if (!is_request(&next))
            continue;
        mt_stack_facts stack = mt_study_stack(phases->stacks, next.stack);
        if (!is_on_jobs_thread(phases, &stack))
            return;
        break;
    }
    end_backward(phases);
}

void mt_end_phases(mt_phases *phases) {
    follow_annotations(phases, UINT64_MAX);
    end_backward(phases);
    end_update(phases);
}

/* A stack names no module, and does not say whether gradients were on. So all modules are one, and each call
 * counts as a forward pass. */
mt_context mt_context_of_stack(mt_phases *phases, uint32_t stack) {
    mt_stack_facts facts = mt_define_stack(phases->stacks, stack);
    mt_context context = {phases->of->device, .flags = MT_CONTEXT_ALLOCATOR, .python = facts.python,
                          .native = facts.native};
    bool is_beside = facts.traits & MT_STACK_IN_THREAD && !(facts.traits & MT_STACK_IN_ENGINE);
    if (facts.traits & MT_STACK_IN_ENGINE || (phases->is_in_backward && !is_beside)) {
        context.flags |= MT_CONTEXT_IN_BACKWARD;
        context.python = facts.traits & MT_STACK_LACKS_PYTHON ? 0 : context.python;
        if (phases->is_in_backward && (facts.root != phases->root || !facts.backward_caller))
            context.backward_caller =
                mt_define_stack(phases->stacks, phases->backward_caller).backward_caller;
    }
    if (facts.traits & MT_STACK_IN_MODULE) {
        context.flags |= MT_CONTEXT_GRAD_ENABLED;
        context.outermost_module = mt_output_definition(phases->out, (mt_record){.type = MT_MODULE});
    }
    return context;
}
