#include "report/query/hosts/leaks.h"

/* Live blocks that have something in common, by the stretch in which they were born. */
typedef struct {
    double rate;
    int64_t bytes[MT_STRETCHES];
    const mt_host_allocation *largest[MT_STRETCHES];
} cohort;

typedef MT_LIST(cohort) cohorts;

typedef struct {
    cohort whole, recurring, others;
} site_cohorts;

/* What a block born at that step adds to the least-squares slope of the sum of those that survive. */
static double weight_of(const mt_steps *steps, uint64_t born_at) {
    double first = (double)steps->ends[0].step, count = (double)steps->ends[steps->count - 1].step - first;
    double step = (double)(int64_t)(mt_step_at(steps, born_at) - first) + 1;
    return 6 * step * (count + 1 - step) / (count * (count + 1) * (count + 2));
}

static const mt_host_allocation *larger(const mt_host_allocation *a, const mt_host_allocation *b) {
    return !a || (b && b->bytes > a->bytes) ? b : a;
}

static void add_to_cohort(cohort *of, const mt_host_allocation *block, const mt_steps *steps) {
    size_t stretch = MT_STRETCHES - 1;
    while (stretch > 0 && block->born_at < mt_stretch_start(steps, stretch)->time)
        stretch--;
    of->bytes[stretch] += block->bytes;
    of->rate += (double)block->bytes * weight_of(steps, block->born_at);
    of->largest[stretch] = larger(of->largest[stretch], block);
}

/* NULL unless every stretch left some: a queue lets go of its oldest, however fast it fills. It is taken from
 * the stretch that left least, since the others may have large tensors that are made once or are still in
 * use. */
static const mt_host_allocation *example_of_kept(const cohort *of) {
    size_t least = 0;
    for (size_t i = 1; i < MT_STRETCHES; i++)
        least = of->bytes[i] < of->bytes[least] ? i : least;
    return of->largest[least];
}

static bool may_leak(const mt_host_allocation *block, const mt_steps *steps) {
    return block->born_at >= steps->ends[0].time && block->kind != MT_HOST_FILE;
}

static bool recurs(const cohort *of) {
    size_t stretches = 0;
    for (size_t i = 0; i < MT_STRETCHES; i++)
        stretches += of->largest[i] != NULL;
    return stretches > 1;
}

/* One for each site. But a site may make sound tensors too, so if the call chains that recur there are a leak
 * by themselves, the others are set apart. */
static cohorts list_cohorts(const mt_host_allocations *live, const mt_steps *steps) {
    cohorts of_chains = {0}, listed = {0};
    MT_LIST(site_cohorts) of_sites = {0};
    mt_keys chains = {0}, sites = {0};
    const mt_description *about = live->descriptions.items;
    MT_EACH(block, live->blocks)
        if (may_leak(block, steps))
            add_to_cohort(MT_ROW(of_chains, chains, about[block->description].chain), block, steps);
    MT_EACH(block, live->blocks) {
        if (!may_leak(block, steps))
            continue;
        const cohort *chain = MT_ROW(of_chains, chains, about[block->description].chain);
        site_cohorts *site = MT_ROW(of_sites, sites, about[block->description].site);
        add_to_cohort(&site->whole, block, steps);
        add_to_cohort(recurs(chain) ? &site->recurring : &site->others, block, steps);
    }
    MT_EACH(site, of_sites) {
        bool is_split = example_of_kept(&site->recurring) != NULL;
        *MT_APPEND(listed) = is_split ? site->others : site->whole;
        if (is_split)
            *MT_APPEND(listed) = site->recurring;
    }
    mt_keys_free(&chains);
    mt_keys_free(&sites);
    free(of_chains.items);
    free(of_sites.items);
    return listed;
}

mt_host_leak mt_find_host_leak(const mt_host_allocations *live, const mt_steps *steps, int64_t rise,
                               int64_t rate, int64_t room_for_deques) {
    cohorts all = list_cohorts(live, steps);
    mt_host_leak kept = {0};
    const mt_host_allocation *largest = NULL; /* of the other cohorts */
    double most = 0;
    MT_EACH(each, all) {
        const mt_host_allocation *example = example_of_kept(each);
        if (example && room_for_deques &&
            mt_stops_within(&live->descriptions.items[example->description].holder, (int64_t)each->rate,
                            room_for_deques))
            continue;
        kept.rate += example ? (int64_t)(each->rate + 0.5) : 0;
        if (example && each->rate > most) {
            most = each->rate;
            kept.example = example;
        }
        for (size_t i = 0; !example && i < MT_STRETCHES; i++)
            if (each->largest[i] && each->largest[i]->kind == MT_HOST_PRIVATE)
                largest = larger(largest, each->largest[i]);
    }
    free(all.items);
    /* A leak may also copy its oldest into one tensor that grows, as torch.cat does. */
    if (kept.rate < rate / 2 && largest && largest->bytes >= rise)
        return (mt_host_leak){rate, largest};
    return kept.rate >= rate / 10 ? kept : (mt_host_leak){0};
}
