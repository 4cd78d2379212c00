/* Says in sentences what changed between two runs, why, and what cancelled what. A cause is named only
 * if the traces show it, and it points the same way as the change. */
#include "report/query/diffs/diff.h"

/* A change is worth a sentence if it is at least this fraction of the largest. */
enum { MINOR_FRACTION = 20 };

/* One role's change. Weights count as one role, since freezing them moves nothing. */
typedef struct {
    int64_t bytes;
    mt_role role;
    const char *cause;
} change;

/* The run with more of something, and the run with less. */
typedef struct {
    const mt_gpu *more, *less;
    const char *more_name, *less_name;
} contrast;

static bool same_role(mt_role a, mt_role b) {
    return a == b || (mt_is_weights(a) && mt_is_weights(b));
}

static bool clearly_exceeds(int64_t more, int64_t less) {
    return less >= 0 && more > less + less / 50;
}

static const char *main_dtype(const mt_gpu *gpu, mt_role role) {
    MT_EACH(row, gpu->moment.dtypes)
        if (same_role(row->role, role))
            return row->dtype;
    return NULL;
}

static const char *by_trainable_parameters(const contrast *runs, mt_role role) {
    if (!mt_role_has(role, MT_FOLLOWS_TRAINABLE) ||
        !clearly_exceeds(runs->more->trainable_parameters, runs->less->trainable_parameters))
        return NULL;
    return mt_format("%s trains %s parameters where %s trains %s", runs->less_name,
                     mt_count_words(runs->less->trainable_parameters), runs->more_name,
                     mt_count_words(runs->more->trainable_parameters));
}

static const char *by_model_size(const contrast *runs, mt_role role) {
    int64_t more = runs->more->trainable_parameters + runs->more->frozen_parameters;
    int64_t less = runs->less->trainable_parameters + runs->less->frozen_parameters;
    if (!mt_is_weights(role) || !clearly_exceeds(more, less))
        return NULL;
    return mt_format("%s holds %s parameters where %s holds %s", runs->more_name, mt_count_words(more),
                     runs->less_name, mt_count_words(less));
}

static const char *by_recomputation(const contrast *runs, mt_role role) {
    if (role != MT_ACTIVATIONS || runs->less->recomputed != true || runs->more->recomputed != false)
        return NULL;
    return mt_format("only %s recomputed them (activation checkpointing)", runs->less_name);
}

static int64_t elements_in(const mt_tensor_kind *kind) {
    int64_t elements = kind->dimensions > 0;
    for (int i = 0; i < kind->dimensions; i++)
        elements = (int64_t)((uint64_t)elements * kind->size[i] % MT_MAX_SIZE);
    return elements;
}

/* Tensors that the other run has none of, in any dtype, and that are much of the change. */
static const mt_tensor_row *missing_tensors(const contrast *runs, mt_role role) {
    int64_t excess = runs->more->moment.roles[role] - runs->less->moment.roles[role];
    const mt_tensor_row *largest = runs->more->moment.tensors.items,
                        *end = largest + runs->more->moment.tensors.count;
    while (largest < end && largest->kind.role != role)
        largest++;
    if (largest == end || largest->bytes < excess / 4 || !elements_in(&largest->kind))
        return NULL;
    MT_EACH(other, runs->less->moment.tensors)
        if (elements_in(&other->kind) == elements_in(&largest->kind))
            return NULL;
    return largest;
}

static const char *by_missing_tensors(const contrast *runs, mt_role role) {
    const mt_tensor_row *row =
        role == MT_ACTIVATIONS || role == MT_TEMPORARIES ? missing_tensors(runs, role) : NULL;
    return row ? mt_format("only %s then has tensors of %s", runs->more_name, mt_shape_words(&row->kind))
               : NULL;
}

static const char *by_dtype(const contrast *runs, mt_role role) {
    const char *wide = main_dtype(runs->more, role), *narrow = main_dtype(runs->less, role);
    if (by_missing_tensors(runs, role) || mt_bits_of(narrow) == 0 || mt_bits_of(wide) <= mt_bits_of(narrow))
        return NULL;
    return mt_format("%s uses mostly %s where %s uses %s", runs->more_name, wide, runs->less_name, narrow);
}

static const char *by_batch_size(const contrast *runs, mt_role role) {
    int64_t more = runs->more->moment.roles[MT_INPUTS], less = runs->less->moment.roles[MT_INPUTS];
    if (!mt_role_has(role, MT_FOLLOWS_BATCH) || less <= 0 || more < less + less / 4 ||
        runs->more->moment.phase != runs->less->moment.phase)
        return NULL;
    return mt_format("the inputs of %s are %.1f times as large", runs->more_name,
                     (double)more / (double)less);
}

static const char *by_optimizer(const contrast *runs, mt_role role) {
    if (role == MT_TEMPORARIES && runs->more->moment.phase == MT_PHASE_OPTIMIZER)
        return mt_format("%s needs that scratch inside its optimizer step", runs->more_name);
    if (role != MT_OPTIMIZER_STATE || runs->more->trainable_parameters <= 0 ||
        runs->less->trainable_parameters <= 0)
        return NULL;
    if (runs->less->moment.step <= 1 && runs->less->moment.phase != MT_PHASE_OPTIMIZER &&
        runs->less->steps == 0)
        return mt_format("%s never finished a step", runs->less_name);
    return mt_format(
        "%s keeps %.1f bytes of it for each trainable parameter where %s keeps %.1f", runs->more_name,
        (double)runs->more->moment.roles[role] / (double)runs->more->trainable_parameters, runs->less_name,
        (double)runs->less->moment.roles[role] / (double)runs->less->trainable_parameters);
}

static const char *by_phase(const contrast *runs, mt_role role) {
    if (!mt_role_has(role, MT_VARIES_BY_PHASE) || runs->more->moment.phase == runs->less->moment.phase)
        return NULL;
    return mt_format("%s is then in its %s phase and %s in its %s phase", runs->more_name,
                     mt_phase_names[runs->more->moment.phase], runs->less_name,
                     mt_phase_names[runs->less->moment.phase]);
}

/* The first that answers is the cause. */
static const char *(*const causes[])(const contrast *runs, mt_role role) = {
    by_trainable_parameters, by_recomputation, by_dtype, by_model_size,
    by_batch_size,           by_optimizer,     by_phase, by_missing_tensors,
};

static const char *cause_of(const mt_diff *diff, const change *changed) {
    contrast runs = changed->bytes > 0
                        ? (contrast){diff->b->lead, diff->a->lead, "the second run", "the first run"}
                        : (contrast){diff->a->lead, diff->b->lead, "the first run", "the second run"};
    for (size_t i = 0; i < sizeof causes / sizeof *causes; i++) {
        const char *cause = causes[i](&runs, changed->role);
        if (cause)
            return mt_format(", because %s", cause);
    }
    MT_EACH(row, diff->sites) {
        if (same_role(mt_main_role(row), changed->role) && (row->bytes > 0) == (changed->bytes > 0))
            return mt_format("; the largest part is at %s", mt_location_words(&row->site.at));
    }
    return mt_intern("");
}

/* A workspace that is older than its recording passes for other memory. This much of the rise in workspace
 * may be only that, or of the fall if it is negative. */
static int64_t unlabelled_workspace(const mt_diff *diff) {
    int64_t workspace = diff->roles[MT_WORKSPACE], other = diff->roles[MT_OTHER];
    if ((workspace > 0) == (other > 0))
        return 0;
    int64_t older = (other > 0 ? diff->b : diff->a)->lead->moment.older;
    int64_t bytes =
        (int64_t)mt_smaller(mt_smaller(mt_magnitude(workspace), mt_magnitude(other)), (uint64_t)older);
    return workspace > 0 ? bytes : -bytes;
}

static size_t list_changes(const mt_diff *diff, change changes[MT_ROLES]) {
    int64_t bytes[MT_ROLES];
    memcpy(bytes, diff->roles, sizeof bytes);
    bytes[MT_WEIGHTS_TRAINABLE] += bytes[MT_WEIGHTS_FROZEN];
    bytes[MT_WEIGHTS_FROZEN] = 0;
    bytes[MT_WORKSPACE] -= unlabelled_workspace(diff);
    bytes[MT_OTHER] += unlabelled_workspace(diff);
    mt_role order[MT_ROLES];
    size_t count = 0, changed = mt_rank_roles(bytes, order);
    for (; count < changed &&
           mt_magnitude(bytes[order[count]]) >= mt_magnitude(bytes[order[0]]) / MINOR_FRACTION;
         count++) {
        changes[count] = (change){bytes[order[count]], order[count], NULL};
        changes[count].cause = cause_of(diff, &changes[count]);
    }
    return count;
}

/* Joins the changes that go one way for one cause, from the first on, and marks them as told. */
static const char *join_alike(change *changes, size_t count, int64_t *total) {
    const change first = changes[0];
    const char *names = "", *last = NULL;
    *total = 0;
    for (change *next = changes; next < changes + count; next++) {
        if (next->cause != first.cause || (next->bytes > 0) != (first.bytes > 0))
            continue;
        if (last)
            names = mt_listed(names, last);
        last = mt_is_weights(next->role) ? "weights" : mt_role_words(next->role);
        *total += next->bytes;
        next->cause = NULL;
    }
    return *names ? mt_format("%s and %s", names, last) : last;
}

static void say(mt_diff *diff, const char *sentence) {
    *MT_APPEND(diff->explanation) = sentence;
}

/* For a sentence whose subject is already the second run. */
static const char *with_pronoun(const char *cause) {
    static const char repeated[] = ", because the second run ";
    return mt_starts_with(cause, repeated) ? mt_format(", because it %s", cause + strlen(repeated)) : cause;
}

/* Describes either the growth or the savings, and returns their total size. */
static int64_t tell_changes(mt_diff *diff, change *changes, size_t count, bool growth, int64_t freed) {
    int64_t told = 0;
    for (size_t i = 0; i < count; i++) {
        const char *cause = changes[i].cause;
        if (!cause || (changes[i].bytes > 0) != growth)
            continue;
        int64_t bytes;
        const char *roles = join_alike(changes + i, count - i, &bytes);
        if (growth && told == 0 && bytes <= freed)
            say(diff, mt_format("But %s took %s back%s.", roles, mt_size_words(bytes), cause));
        else if (growth)
            say(diff, mt_format("%s %s of %s%s.",
                                told    ? "It also added"
                                : freed ? "But it added"
                                        : "The second run added",
                                mt_size_words(bytes), roles, with_pronoun(cause)));
        else
            say(diff, mt_format("%s freed %s of %s%s.", told ? "It also" : "The second run",
                                mt_size_words(bytes), roles, with_pronoun(cause)));
        told += (int64_t)mt_magnitude(bytes);
    }
    return told;
}

static void tell_total(mt_diff *diff, bool follows_others) {
    const char *name = diff->a->lead->moment.name;
    const char *subject = strcmp(name, "peak") == 0     ? (follows_others ? "The tensors' peak" : "The peak")
                          : strcmp(name, "steady") == 0 ? "The steady peak"
                                                        : mt_format("Memory at %s", name);
    int64_t before = diff->a->lead->moment.allocated, after = diff->b->lead->moment.allocated;
    if (diff->change == 0)
        say(diff, mt_format("%s is %s in both runs.", subject, mt_size_words(before)));
    else
        say(diff, mt_format("%s %s by %s, from %s to %s.", subject, diff->change < 0 ? "fell" : "rose",
                            mt_size_words(diff->change), mt_size_words(before), mt_size_words(after)));
}

static void tell_caveats(mt_diff *diff, const mt_report *report, const char *name) {
    const mt_gpu *gpu = report->lead;
    if (report->coverage.earlier_attempts > 0)
        say(diff, mt_format("torchrun restarted the %s run: this is attempt %" PRId64
                            ", and earlier ones are left out.",
                            name, report->coverage.earlier_attempts + 1));
    if (mt_died_of_oom(gpu))
        say(diff,
            mt_format("The %s run died of an OOM when it asked for %s more, so it needs more than it shows.",
                      name, mt_size_words(MT_LAST(gpu->ooms)->request)));
    else if (mt_lacks_history(gpu))
        say(diff,
            mt_format("The %s run is a snapshot with no history, so this is one moment and not its peak.",
                      name));
    else if (gpu->snapshot)
        say(diff, mt_format("The %s run is a snapshot, whose roles are inferred from its stacks%s.", name,
                            mt_has_whole_history(gpu) ? "" : ", and whose history lacks the job's start"));
    else if (!(gpu->is_of_block && gpu->was_detached) &&
             (gpu->ended != MT_ENDED_EXIT || gpu->exit_status > 0))
        say(diff,
            mt_format("The %s run %s, so its figures may be low.", name,
                      gpu->ended == MT_STILL_RUNNING ? "is still going" : "did not reach a clean exit"));
}

void mt_explain(mt_diff *diff) {
    mt_sentences beyond = mt_compare_beyond_tensors(diff);
    /* The largest change comes first. */
    bool cache_leads =
        diff->differs_in_cache && mt_magnitude(diff->reserved_change) > 2 * mt_magnitude(diff->change);
    bool beyond_leads = cache_leads || (diff->identical && beyond.count > 0);
    if (beyond_leads)
        MT_EXTEND(diff->explanation, beyond);
    tell_total(diff, beyond_leads);
    if (diff->identical && beyond.count > 0)
        say(diff, mt_format("Both runs asked for the same tensors on %s, in the same order.",
                            mt_device_name(diff->a->lead)));
    else if (diff->identical)
        say(diff, mt_format("The two runs allocated identically: the same %" PRIu64
                            " sizes in the same order. Whatever was changed "
                            "between them had no effect on %s up to that moment.",
                            diff->a->lead->moment.allocations,
                            mt_is_cpu(diff->a->lead) ? "its tensors" : "GPU memory"));
    change changes[MT_ROLES];
    size_t count = diff->identical ? 0 : list_changes(diff, changes);
    int64_t freed = tell_changes(diff, changes, count, false, 0);
    int64_t added = tell_changes(diff, changes, count, true, freed);
    if (added > 0 && added < freed)
        say(diff, mt_format("That cancels %d%% of the saving.", (int)(100 * (double)added / (double)freed)));
    else if (freed > 0 && added > 0)
        say(diff, "That cancels all of the saving.");
    else if (count == 0 && !diff->identical)
        say(diff, "Each role holds the same, though the runs got there by different allocations.");
    if (unlabelled_workspace(diff))
        say(diff, mt_format("%s of workspace is probably in both runs: where it is older than the recording, "
                            "it counts as other memory.",
                            mt_size_words(unlabelled_workspace(diff))));
    if (!beyond_leads)
        MT_EXTEND(diff->explanation, beyond);
    free((void *)beyond.items);
    tell_caveats(diff, diff->a, "first");
    tell_caveats(diff, diff->b, "second");
}
