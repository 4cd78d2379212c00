#include "report/query/live/hosts.h"

#include "report/query/hosts/machine.h"
#include "report/query/hosts/trend.h"

/* Samples are noisy, since malloc keeps freed memory. A rise must be this large, and this part of the total.
 */
enum { LEAST_RISE = 64 << 20, TOTAL_IN_RISES = 50, FEWEST_STEPS = 7 };

static uint64_t last_sampled_at(const mt_host_log *log) {
    return log->samples.points.count ? MT_LAST(log->samples.points)->last_at : 0;
}

static int64_t rise_since(const mt_host_log *sampler, uint64_t from) {
    mt_steps steps;
    mt_trend trend = {0};
    if (!mt_steps_between(sampler, from, MT_NEVER, FEWEST_STEPS, &steps))
        return 0;
    mt_align_trend(&trend, &sampler->samples, &steps);
    mt_add_to_trend(&trend, &sampler->samples, &steps, 1);
    return mt_steady_rise(&trend, &steps,
                          mt_higher(LEAST_RISE, MT_LAST(sampler->samples.points)->last / TOTAL_IN_RISES));
}

/* A leak may begin late, so the latest steps are tried first, and then twice as many. */
static int64_t rise_of_tree(const mt_host_log *sampler) {
    size_t count = sampler->step_ends.count;
    int64_t rate = 0;
    for (size_t back = FEWEST_STEPS + 1; !rate && back < count; back *= 2)
        rate = rise_since(sampler, sampler->step_ends.items[count - 1 - back].time);
    return rate ? rate : rise_since(sampler, 0);
}

static int by_latest_sample(const void *a, const void *b) {
    return mt_compare(last_sampled_at(*(const mt_host_log *const *)b),
                      last_sampled_at(*(const mt_host_log *const *)a));
}

/* Latest first, so that each tree of processes is read from the rank that samples it now. */
static mt_live_host describe(const mt_host_logs *ranks) {
    mt_live_host host = {ranks->items[0]->hostname,
                         mt_host_figures_at(ranks, last_sampled_at(ranks->items[0])),
                         .outlook.steps_left = MT_UNKNOWN};
    mt_keys roots = {0};
    MT_EACH_POINTER(log, *ranks)
        if (last_sampled_at(log) && mt_is_new_key(&roots, &log->root, sizeof log->root))
            host.outlook.rate += rise_of_tree(log);
    mt_keys_free(&roots);
    if (host.outlook.rate > 0 && host.now.limit > 0)
        host.outlook.steps_left = host.now.room / host.outlook.rate + 1;
    return host;
}

static int by_total(const void *a, const void *b) {
    return mt_compare((uint64_t)((const mt_live_host *)b)->now.total,
                      (uint64_t)((const mt_live_host *)a)->now.total);
}

void mt_update_live_hosts(const mt_host_logs *ranks, mt_live_view *view) {
    MT_LIST(mt_host_logs) hosts = {0};
    mt_keys names = {0};
    MT_EACH_POINTER(log, *ranks) {
        mt_host_logs *own = MT_ROW(hosts, names, log->hostname);
        *MT_APPEND(*own) = log;
    }
    view->hosts.count = 0;
    MT_EACH(logs, hosts) {
        MT_SORT(*logs, by_latest_sample);
        if (last_sampled_at(logs->items[0]))
            *MT_APPEND(view->hosts) = describe(logs);
        free((void *)logs->items);
    }
    MT_SORT(view->hosts, by_total);
    mt_keys_free(&names);
    free(hosts.items);
}
