#include "report/findings/plans/plans.h"

#include "report/findings/what_if/reserved.h"

enum { MOST_PLANS = 8, MOST_GPUS = 4096, SHORTEST = 256 };

/* What the allocator loses to holes, as a share of what is not the model's state: with its usual segments,
 * and with expandable ones. Only a run can tell, so these are generous. */
#define USUAL_HOLES 0.25
#define EXPANDABLE_HOLES 0.03

/* A first communicator takes about this much of each card, or a sixteenth of a toy one. */
#define FOR_NCCL (INT64_C(900) << 20)

typedef struct {
    mt_recipe recipe;
    uint32_t set; /* bit n is change n */
    int disruption;
} candidate;

typedef MT_LIST(candidate) candidates;

typedef struct {
    mt_job job;
    int64_t room; /* for tensors and cache */
} search;

static int64_t beside_of(const search *of, const mt_recipe *recipe) {
    return recipe->values[MT_SHARDING] && of->job.gpu->world_size <= 1
               ? (int64_t)mt_smaller(FOR_NCCL, (uint64_t)of->room / 16)
               : 0;
}

static bool fits(const search *of, const mt_recipe *recipe, double holes) {
    mt_prediction found = mt_predict(&of->job, recipe);
    int64_t lost = (int64_t)(holes * (double)mt_higher(found.peak.bytes - found.model_state, 0));
    return found.peak.bytes + lost <= of->room - beside_of(of, recipe);
}

/* The next stronger value, or 0. A batch must divide the old one, so that accumulation makes up for it. */
static int64_t next_value(const mt_job *job, mt_change change, int64_t value) {
    if (change == MT_SHARDING) {
        value = 2 * (value ? value : mt_higher(job->gpu->world_size, 1));
        return value <= MOST_GPUS ? value : 0;
    }
    if (change == MT_SHORTER_SEQUENCE) {
        value = (value ? value : job->length) / 2;
        return value >= SHORTEST ? value : 0;
    }
    if (change != MT_SMALLER_BATCH)
        return !value;
    for (value = (value ? value : job->batch) - 1; value > 0 && job->batch % value != 0;)
        value--;
    return mt_higher(value, 0);
}

static int64_t first_value(const mt_job *job, mt_change change) {
    bool has_idle_peers = job->gpu->world_size > 1 && job->gpu->ran.sharded != MT_SHARDS_ALL;
    return change == MT_SHARDING && has_idle_peers ? job->gpu->world_size : next_value(job, change, 0);
}

static int64_t strongest(const mt_job *job, mt_change change) {
    int64_t value = first_value(job, change);
    for (int64_t next; value && (next = next_value(job, change, value));)
        value = next;
    return value;
}

/* From a recipe that fits with its strongest values: the most disruptive change is eased first. */
static void ease(const search *of, mt_recipe *recipe) {
    static const mt_change order[] = {MT_SHARDING, MT_SHORTER_SEQUENCE, MT_SMALLER_BATCH};
    for (size_t i = 0; i < sizeof order / sizeof *order; i++) {
        int64_t *value = &recipe->values[order[i]], last = *value;
        if (!last)
            continue;
        for (*value = first_value(&of->job, order[i]); *value != last && !fits(of, recipe, EXPANDABLE_HOLES);)
            *value = next_value(&of->job, order[i], *value);
    }
}

static bool is_possible(const mt_job *job, const mt_recipe *recipe) {
    for (mt_change change = 0; change < MT_CHANGES; change++)
        if (recipe->values[change] && !mt_can_change(job, recipe, change))
            return false;
    return true;
}

static int by_disruption(const void *a, const void *b) {
    return ((const candidate *)a)->disruption - ((const candidate *)b)->disruption;
}

/* Every set of up to MT_MOST_CHANGES - 1, which leaves room for expandable segments. */
static candidates list_candidates(const mt_job *job) {
    candidates all = {0};
    *MT_APPEND(all) = (candidate){.set = 0};
    mt_recipe with_lora = {.values[MT_LORA] = mt_can_change(job, &(mt_recipe){.values[0] = 0}, MT_LORA)};
    for (mt_change change = 0; change < MT_CHANGES; change++) {
        int64_t value = strongest(job, change);
        if (!value ||
            (!mt_can_change(job, &with_lora, change) && !mt_can_change(job, &all.items[0].recipe, change)))
            continue;
        for (size_t i = 0, count = all.count; i < count; i++) {
            candidate more = all.items[i];
            more.recipe.values[change] = value;
            more.set |= 1U << change;
            more.disruption += mt_disruption_of(change);
            if (__builtin_popcount(more.set) < MT_MOST_CHANGES)
                *MT_APPEND(all) = more;
        }
    }
    MT_SORT(all, by_disruption);
    return all;
}

static mt_plan plan_of(const search *of, const mt_recipe *recipe) {
    mt_plan plan = {.peak = mt_predict(&of->job, recipe).peak.bytes, .beside = beside_of(of, recipe)};
    for (mt_change change = 0; change < MT_CHANGES; change++)
        if (recipe->values[change])
            plan.changes[plan.count++] = mt_advise_change(&of->job, recipe, change);
    const char *allocator = of->job.gpu->ran.allocator;
    if (allocator && strcmp(allocator, "native") == 0 && (!plan.count || !fits(of, recipe, USUAL_HOLES)))
        plan.changes[plan.count++] = mt_expandable_segments(plan.peak);
    return plan;
}

static bool holds_any(const candidates *found, uint32_t set) {
    MT_EACH(each, *found)
        if (each->set && (each->set & set) == each->set)
            return true;
    return false;
}

/* With every change at once, to say why nothing fits. */
static const char *obstacle_of(const search *of) {
    mt_recipe all = {.values[0] = 0};
    for (mt_change change = 0; change < MT_CHANGES; change++)
        if (change != MT_SHARDING && mt_can_change(&of->job, &all, change))
            all.values[change] = strongest(&of->job, change);
    mt_peak peak = mt_predict(&of->job, &all).peak;
    const mt_span *span = mt_span_at(of->job.window->timeline, peak.position);
    return peak.bytes <= of->room
               ? "It would take more changes at once than memtrace plans for."
               : mt_format(
                     "With every change that memtrace knows for this job, its tensors still take %s in %s.",
                     mt_size_words(peak.bytes), mt_when_words(span->step, span->phase));
}

void mt_make_plans(const mt_peak_window *window, mt_gpu *gpu) {
    search of = {mt_study_job(window, gpu), gpu->capacity - gpu->moment.context - gpu->moment.libraries};
    candidates all = list_candidates(&of.job), found = {0};
    bool has_sharding = false;
    MT_EACH(each, all) {
        bool shards = each->recipe.values[MT_SHARDING], is_single = __builtin_popcount(each->set) == 1;
        if ((shards ? has_sharding : found.count >= MOST_PLANS && !is_single) ||
            holds_any(&found, each->set) || !is_possible(&of.job, &each->recipe) ||
            !fits(&of, &each->recipe, EXPANDABLE_HOLES))
            continue;
        ease(&of, &each->recipe);
        mt_plan plan = plan_of(&of, &each->recipe);
        if (plan.count == 0)
            continue;
        has_sharding |= shards;
        *MT_APPEND(found) = *each;
        *MT_APPEND(gpu->plans) = plan;
    }
    gpu->obstacle = found.count ? NULL : obstacle_of(&of);
    free(all.items);
    free(found.items);
    mt_job_free(&of.job);
}

mt_advice mt_advise_micro_batches(const mt_peak_window *window, const mt_gpu *gpu) {
    mt_job job = mt_study_job(window, gpu);
    mt_recipe recipe = {.values[MT_SMALLER_BATCH] = job.batch > 1 ? first_value(&job, MT_SMALLER_BATCH) : 0};
    mt_advice advice = job.batch > 1 ? mt_advise_change(&job, &recipe, MT_SMALLER_BATCH) : (mt_advice){0};
    mt_job_free(&job);
    return advice;
}

void mt_offer_changes(const mt_peak_window *window, const mt_gpu *gpu, mt_finding *finding,
                      const mt_change *changes, size_t count) {
    mt_job job = mt_study_job(window, gpu);
    for (const mt_change *change = changes; change < changes + count && !mt_is_cpu(gpu); change++) {
        mt_recipe recipe = {.values[0] = 0};
        if (!mt_can_change(&job, &recipe, *change) || mt_is_advised(gpu, mt_kind_of_change(*change)) ||
            !(recipe.values[*change] = first_value(&job, *change)))
            continue;
        mt_advice advice = mt_advise_change(&job, &recipe, *change);
        if (mt_is_worth_it(window, &advice))
            mt_append_advice(finding, advice);
    }
    mt_job_free(&job);
}
