/* A name keeps what a pass made after autograd is done with it: through a backward pass that does not need
 * it, or into the next step or call. */
#include "report/findings/waste/waste.h"

#include <ctype.h>

/* A further variable is named if it holds this part of what the first does. */
enum { MOST_VARIABLES = 3, FIRST_IN_LEAST_PART = 8 };

typedef struct {
    const mt_peak_window *window;
    uint64_t *finished; /* by allocation: when the last backward pass through its call ended, or 0 */
} search;

static bool is_made_by_pass(const mt_allocation *allocation) {
    mt_phase phase = allocation->birth->phase;
    return !allocation->is_explained && !allocation->is_oom && allocation->role != MT_INPUTS &&
           (allocation->follows_batch || allocation->role == MT_KV_CACHE) &&
           (phase == MT_PHASE_FORWARD || phase == MT_PHASE_EVAL);
}

/* A GAN's generator is differentiated only by the second backward pass after it. */
static uint64_t *find_finishes(const mt_peak_window *window) {
    const mt_allocations *all = &window->allocations;
    uint64_t *finished = mt_allocate(all->count, sizeof *finished);
    for (size_t first = 0, end; first < all->count; first = end) {
        uint64_t call = mt_calls_by(window, all->items[first].born), last = 0;
        for (end = first; end < all->count && all->items[end].birth == all->items[first].birth &&
                          mt_calls_by(window, all->items[end].born) == call;
             end++) {
            const mt_span *death = mt_span_of(window->timeline, all->items[end].until);
            last = mt_larger(last, death->phase == MT_PHASE_BACKWARD ? death->end : 0);
        }
        uint64_t next = mt_backward_after(window, all->items[first].born);
        if (!last && next != MT_NEVER)
            last = mt_span_of(window->timeline, next)->end;
        for (size_t i = first; i < end; i++)
            finished[i] = all->items[i].birth->phase == MT_PHASE_FORWARD ? last : 0;
    }
    return finished;
}

static bool is_name(const mt_holder *holder) {
    return holder->variable && !holder->is_in_use &&
           (holder->kind == MT_HELD_BY_VARIABLE || holder->kind == MT_HELD_BY_GRAPH) &&
           (holder->is_users || holder->through & MT_THROUGH_MODULE);
}

/* A result that lasts for one further call from its line, and is then replaced. */
static uint64_t due_after_call(const mt_peak_window *window, const mt_allocation *allocation) {
    const mt_site_statistics *site = &window->statistics[allocation->context->id];
    uint64_t made_in = mt_calls_by(window, allocation->born);
    if (made_in >= window->query->index->calls.count || allocation->role == MT_KV_CACHE)
        return MT_NEVER;
    const mt_module_call *next = &window->query->index->calls.items[made_in];
    bool is_replaced = site->latest.last_born > next->start || window->died_of_oom;
    return is_replaced && allocation->until >= next->last &&
                   mt_calls_by(window, allocation->until - 1) == made_in + 1
               ? next->start
               : MT_NEVER;
}

/* The event from which nothing but a name keeps it, or MT_NEVER. */
static uint64_t due_of(const search *of, const mt_allocation *allocation, bool before_backward,
                       mt_holder *holder) {
    const mt_peak_window *window = of->window;
    if (!is_made_by_pass(allocation))
        return MT_NEVER;
    uint64_t due = of->finished[allocation - window->allocations.items];
    if (allocation->birth->phase == MT_PHASE_EVAL)
        due = before_backward ? MT_NEVER : due_after_call(window, allocation);
    else if (!due || window->statistics[allocation->context->id].most_steps_alive > 2)
        return MT_NEVER;
    else if (before_backward)
        due = mt_span_at(window->timeline, due)->start;
    if (due >= allocation->until)
        return MT_NEVER;
    *holder = mt_holder_at(window, allocation, before_backward ? due : mt_larger(due, window->peak_at));
    bool is_needed = before_backward &&
                     (!holder->is_before_backward || (holder->saved_by && holder->kind != MT_HELD_BY_GRAPH));
    return is_name(holder) && !is_needed ? due : MT_NEVER;
}

typedef struct {
    int64_t bytes;
    const char *name;
} variable;

typedef MT_LIST(variable) variables;

static variables choose_variables(const search *of, bool before_backward) {
    variables found = {0};
    mt_keys keys = {0};
    mt_holder holder;
    MT_EACH_ALLOCATION(allocation, of->window) {
        if (!mt_is_at_peak(of->window, allocation) ||
            due_of(of, allocation, before_backward, &holder) >= of->window->peak_at)
            continue;
        variable *own = MT_ROW(found, keys, holder.variable);
        *own = (variable){own->bytes + allocation->bytes, holder.variable};
    }
    mt_keys_free(&keys);
    MT_SORT(found, mt_largest_first);
    while (found.count > MOST_VARIABLES ||
           (found.count > 1 && MT_LAST(found)->bytes < found.items[0].bytes / FIRST_IN_LEAST_PART))
        found.count--;
    return found;
}

/* Whether what is spared at the peak is left from several backward passes. */
static bool spans_passes(const search *of, const mt_members *members) {
    const mt_allocation *all = of->window->allocations.items;
    return members->count > 0 && of->finished[members->items[0].allocation - all] !=
                                     of->finished[MT_LAST(*members)->allocation - all];
}

static mt_cure cure_of_finished_graph(const mt_holder *holder, const char *names, bool is_carried) {
    const char *tensor = mt_before_graph(holder->path);
    if (is_carried && !(holder->through & MT_THROUGH_COLLECTION))
        return (mt_cure){
            "detach",
            "Each pass builds on the last one's graph. Find what is carried over, such as a hidden state "
            "or a sum, and set it to its .detach() after each backward(); then leave out retain_graph=True",
            ".detach()"};
    const char *release = strcmp(tensor, holder->variable) == 0
                              ? mt_format("`del %s`", names)
                              : mt_format("set `%s` to its .detach()", tensor);
    return (mt_cure){
        "free_graph",
        mt_format("Leave out retain_graph=True if you pass it, or else %s at the end of each step", release),
        .setting = NULL};
}

static mt_cure cure_of(const mt_group *group, const char *names, bool before_backward, bool is_carried) {
    const mt_holder *holder = &group->holder;
    if (group->example->role == MT_KV_CACHE && group->example->birth->phase == MT_PHASE_FORWARD)
        return (mt_cure){"no_kv_cache", "Pass use_cache=False, since training reads no KV cache",
                         "use_cache=False"};
    if (holder->kind == MT_HELD_BY_GRAPH && before_backward)
        return (mt_cure){
            "detach",
            mt_format("If `%s` is not to be trained on, compute it under torch.no_grad()", holder->variable),
            .setting = NULL};
    if (holder->kind == MT_HELD_BY_GRAPH)
        return cure_of_finished_graph(holder, names, is_carried);
    if (holder->viewed < holder->bytes / 2)
        return (mt_cure){"clone_slice",
                         "Keep a .clone() of the slice, since a slice holds all that it was cut from",
                         ".clone()"};
    if (holder->through & (MT_THROUGH_MODULE | MT_THROUGH_HOOK | MT_THROUGH_CLOSURE))
        return (mt_cure){
            "drop_name",
            mt_format("Clear `%s` once you have used it, or store .detach().cpu() there", holder->path),
            .setting = NULL};
    return (mt_cure){"drop_name",
                     mt_format(before_backward
                                   ? "Take what you need from it first, and `del %s` before backward()"
                                   : "`del %s` as soon as you are done with it, before the model runs again",
                               names),
                     mt_format("del %s", names)};
}

static bool is_seen_in_backward(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_holder_at(window, allocation, mt_backward_after(window, allocation->born)).is_in_use;
}

static bool look(const search *of, mt_gpu *gpu, bool before_backward) {
    const mt_peak_window *window = of->window;
    variables chosen = choose_variables(of, before_backward);
    const char *names = "";
    MT_EACH(each, chosen)
        names = mt_listed(names, each->name);
    mt_waste waste = mt_begin_waste(window);
    mt_holder holder;
    MT_EACH_ALLOCATION(allocation, window) {
        uint64_t due = chosen.count ? due_of(of, allocation, before_backward, &holder) : MT_NEVER;
        MT_EACH(each, chosen)
            if (due != MT_NEVER && each->name == holder.variable)
                mt_spare_from(&waste, allocation, due);
    }
    free(chosen.items);
    bool is_carried = spans_passes(of, &waste.members);
    if (!mt_weigh_waste(&waste, gpu, MT_LEAST_WASTE) || !mt_holder_phrase(&waste.group.holder))
        return false;
    const mt_group *group = &waste.group;
    const char *phrase = mt_holder_phrase(&group->holder);
    const char *text = mt_format(
        "%c%s keeps %s %s: %s%s.", toupper(*phrase), phrase + 1, mt_share_of_peak(window, group->bytes),
        before_backward ? "alive through the backward pass, which does not need it"
        : group->example->birth->phase == MT_PHASE_EVAL ? "from the last call alive during the next"
                                                        : "alive after the backward pass is over",
        group->count > 1 ? "tensors like " : "", group->made);
    mt_cure cure = cure_of(group, names, before_backward, is_carried);
    mt_finding *finding = mt_report_waste(&waste, gpu, &mt_kept_by_name_rule, text, cure);
    if (strcmp(cure.kind, "free_graph") == 0 && !is_seen_in_backward(window, group->example))
        mt_add_advice(
            finding,
            mt_advice_in_words("no_grad",
                               mt_format("If `%s` is not to be trained on, compute it under torch.no_grad().",
                                         mt_before_graph(group->holder.path))));
    return true;
}

static void find_kept_by_name(const mt_peak_window *window, mt_gpu *gpu) {
    search of = {window, find_finishes(window)};
    if (!look(&of, gpu, false))
        look(&of, gpu, true);
    free(of.finished);
}

const mt_rule mt_kept_by_name_rule = {{"kept_by_name", MT_WASTE, .is_alarm = false},
                                      .on_gpu = find_kept_by_name};
