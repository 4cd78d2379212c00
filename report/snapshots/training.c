#include "report/snapshots/training.h"

/* cuBLAS and cuBLASLt each have one for the job's thread and one for autograd's. */
enum { MOST_WORKSPACES = 4 };

enum { PYTHON_WORK = MT_STACK_IN_MODULE | MT_STACK_CALLS_BACKWARD };

bool mt_is_size_of_workspace(uint64_t size) {
    return size == 32 << 20 || size == (8 << 20) + (128 << 10) || size == 1 << 20;
}

typedef struct {
    uint64_t backwards, updates, callers, workspaces;
    bool is_in_backward, is_in_update, has_forward, backward_is_whole;
} tally;

static void add_request(mt_training *training, tally *so_far, const mt_snapshot_entry *entry,
                        uint16_t traits) {
    bool is_backward = mt_begins_backward(training, traits), is_update = traits & MT_STACK_IN_OPTIMIZER;
    if (is_backward && !so_far->is_in_backward) {
        so_far->backwards++;
        so_far->backward_is_whole = so_far->has_forward;
    }
    so_far->backward_is_whole &= entry->action != MT_ACTION_OOM;
    training->has_whole_backward |= so_far->is_in_backward && !is_backward && so_far->backward_is_whole;
    so_far->updates += is_update && !so_far->is_in_update;
    so_far->has_forward |= !is_backward && traits & PYTHON_WORK;
    so_far->is_in_backward = is_backward;
    so_far->is_in_update = is_update;
    if (is_backward || is_update)
        mt_key_number(&training->trained_sizes, &entry->size, sizeof entry->size);
    if (traits & MT_STACK_CALLS_BACKWARD && !is_backward && entry->stack != training->backward_caller) {
        so_far->callers++;
        training->backward_caller = entry->stack;
    }
    training->has_setup |= !training->has_work && traits & MT_STACK_MAKES_WEIGHTS;
    training->has_work |= is_backward || is_update || traits & MT_STACK_IN_MODULE;
    training->ends_in_update = is_update && entry->action == MT_ACTION_OOM;
}

mt_training mt_infer_training(const mt_snapshot_device *of, const mt_history_scan *scan,
                              mt_stacks_cache *stacks) {
    mt_training training = {.second_pass = UINT32_MAX, .may_make_workspaces = true};
    for (uint32_t place = 0; place < of->history.count && !training.has_python_work; place++)
        training.has_python_work = mt_study_stack(stacks, mt_entry_at(of, place).stack).traits & PYTHON_WORK;
    tally so_far = {0};
    for (uint32_t place = 0; place < of->history.count; place++) {
        mt_snapshot_entry entry = mt_entry_at(of, place);
        if (entry.action != MT_ACTION_ALLOC && entry.action != MT_ACTION_OOM)
            continue;
        uint16_t traits = mt_study_stack(stacks, entry.stack).traits;
        add_request(&training, &so_far, &entry, traits);
        if (so_far.backwards > 1 && training.second_pass == UINT32_MAX)
            training.second_pass = place;
        so_far.workspaces += mt_is_size_of_workspace(entry.size) && mt_survivor_of(scan, place) &&
                             !(traits & (MT_STACK_MAKES_WEIGHTS | MT_STACK_IN_OPTIMIZER));
    }
    MT_EACH(older, scan->older) {
        training.may_make_workspaces &= !mt_is_size_of_workspace(older->requested);
        if (mt_study_stack(stacks, older->stack).traits & (MT_STACK_IN_OPTIMIZER | MT_STACK_IN_ENGINE))
            mt_key_number(&training.trained_sizes, &older->requested, sizeof older->requested);
    }
    training.may_make_workspaces &= so_far.workspaces <= MOST_WORKSPACES && so_far.backwards > 1;
    training.shows_updates = so_far.updates > 1 || so_far.backwards <= 1;
    training.backward_caller = so_far.callers == 1 ? training.backward_caller : MT_NO_STACK;
    return training;
}

mt_label_kind mt_label_by_stack(const mt_training *training, uint16_t traits, uint64_t requested,
                                bool is_older, bool is_survivor) {
    if (traits & MT_STACK_IN_LIBRARY)
        return 0;
    if (traits & MT_STACK_MAKES_WEIGHTS)
        return training->has_whole_backward &&
                       mt_find_key(&training->trained_sizes, &requested, sizeof requested) == SIZE_MAX
                   ? MT_LABEL_FROZEN_WEIGHT
                   : MT_LABEL_TRAINABLE_WEIGHT;
    bool outlives_update = is_survivor && (is_older ? training->has_work : !training->ends_in_update);
    if (traits & MT_STACK_MAKES_STATE || (traits & MT_STACK_IN_OPTIMIZER && outlives_update))
        return MT_LABEL_OPTIMIZER_STATE;
    /* The index judges the history's own gradients by their lives. */
    return is_older && is_survivor && traits & MT_STACK_IN_ENGINE && !(traits & MT_STACK_IN_MODULE)
               ? MT_LABEL_GRADIENT
               : 0;
}

bool mt_passes_for_workspace(const mt_training *training, uint16_t traits, uint64_t requested,
                             uint32_t place) {
    return training->may_make_workspaces && place < training->second_pass &&
           mt_is_size_of_workspace(requested) && !(traits & MT_STACK_HAS_NATIVE) &&
           (traits & MT_STACK_IN_MODULE || mt_begins_backward(training, traits));
}
