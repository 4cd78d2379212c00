/* Much of the card is free memory in private pools, such as those of CUDA graphs, which nothing else may use.
 */
#include "report/findings/what_if/reserved.h"

#include "report/query/moments/breakdown.h"

static bool is_of_graph_trees(const mt_peak_window *window) {
    for (uint64_t id = 1; id < mt_context_count(window->query); id++)
        if (window->trace->contexts[id].is_in_graph_pool && window->trace->contexts[id].is_compiled)
            return true;
    return false;
}

/* The outputs of earlier graphs split a shared pool's blocks, and about this part of its cache is lost. */
enum { CACHE_IN_HOLES = 16 };

typedef struct {
    int64_t reserved, live;
} pool;

/* Graphs that share a pool each keep their outputs, and take turns with the rest. */
static int64_t reserved_if_shared(const mt_cache_rows *rows, const mt_cache_origin *origin) {
    MT_LIST(pool) pools = {0};
    mt_keys keys = {0};
    pool most = {0};
    int64_t rest = 0;
    MT_EACH(row, *rows) {
        bool is_shared = mt_is_same_origin(&row->origin, origin);
        rest += row->reserved - (is_shared ? row->bytes : 0);
        if (!is_shared)
            continue;
        pool *own = MT_ROW(pools, keys, row->owner.pool);
        *own = (pool){own->reserved + row->reserved, own->live + row->reserved - row->bytes};
        most = (pool){mt_higher(most.reserved, own->reserved), mt_higher(most.live, own->live)};
    }
    mt_keys_free(&keys);
    free(pools.items);
    return rest + (most.reserved - most.live) + (most.reserved - most.live) / CACHE_IN_HOLES;
}

static int64_t reserved_if_shared_at(const mt_peak_window *window, uint64_t position,
                                     const mt_cache_origin *origin) {
    mt_state state = mt_state_at(window->query, position);
    mt_moment then = {.cache = mt_cache_of(&state.totals)};
    mt_add_segments(window->query, &state, false, &then);
    int64_t reserved = reserved_if_shared(&then.cache_rows, origin);
    mt_moment_free(&then);
    mt_state_free(&state);
    return reserved;
}

/* The card may then be fullest at the tensors' peak, or in the last warm-up, whose cache a capture gives
 * back. */
static int64_t saved_by_sharing(const mt_peak_window *window, const mt_moment *moment,
                                const mt_cache_group *group) {
    uint64_t warm_up = window->peak_at;
    MT_EACH(row, window->query->index->cuda_rows)
        if (row->segment_since < moment->position && row->died < moment->position)
            warm_up = row->segment_since + 1;
    uint64_t released = moment->position;
    MT_EACH(row, window->query->index->cuda_rows)
        if (row->segment_since != MT_NEVER && row->died >= warm_up)
            released = mt_smaller(released, row->died);
    int64_t reserved = mt_higher(reserved_if_shared(&moment->cache_rows, &group->origin),
                                 mt_higher(reserved_if_shared_at(window, window->peak_at, &group->origin),
                                           reserved_if_shared_at(window, released, &group->origin)));
    return mt_higher(moment->allocated + moment->cache - reserved, 0);
}

static mt_advice advise(const mt_peak_window *window, const mt_moment *moment, const mt_cache_group *group) {
    if (group->origin.kind == MT_CACHE_OF_POOLS && window->trace->kind.is_snapshot) /* It may be either's. */
        return mt_advice_in_words(
            "release_pool",
            "Delete that MemPool, or the graphs that share the pool, once you are done with them.");
    if (group->origin.kind == MT_CACHE_OF_POOLS)
        return mt_advice_in_words("release_pool",
                                  "Delete the MemPool once its tensors are freed, or make later "
                                  "tensors inside torch.cuda.use_mem_pool too.");
    if (is_of_graph_trees(window)) {
        mt_advice advice = mt_advice_in_words(
            "no_cuda_graphs", "Compile without CUDA graphs: give torch.compile mode=\"default\" or "
                              "\"max-autotune-no-cudagraphs\". Other tensors can then use that memory.");
        advice.setting = "mode=\"default\"";
        return advice;
    }
    if (group->pools < 2)
        return mt_advice_in_words("release_pool",
                                  "A graph needs that memory whenever it is replayed. Delete the "
                                  "graph once you are done with it, or capture a smaller batch.");
    mt_advice advice =
        mt_advise_less_cache(window, moment, saved_by_sharing(window, moment, group), "share_pool",
                             "If the graphs never run at once, pass one pool=torch.cuda."
                             "graph_pool_handle() to every capture");
    advice.setting = "pool=torch.cuda.graph_pool_handle()";
    return advice;
}

static void find_pool_cache(const mt_peak_window *window, mt_gpu *gpu) {
    const mt_moment *moment = mt_fullest_moment(gpu);
    for (mt_cache_kind kind = MT_CACHE_OF_GRAPHS; kind <= MT_CACHE_OF_POOLS; kind++) {
        const mt_cache_group *group = mt_largest_cache(moment, kind);
        if (!group || !mt_cache_matters(moment, group->bytes))
            continue;
        const char *text =
            mt_format("%s of cache is kept %s, where no other tensor may use it.%s",
                      mt_size_words(group->bytes), mt_cache_words(group),
                      kind == MT_CACHE_OF_GRAPHS && group->pools > 1
                          ? " Each capture has its own pool, with room for all of its activations."
                          : "");
        mt_finding *finding = mt_add_finding(window, gpu, &mt_pool_cache_rule, group->bytes, NULL, text);
        finding->site = group->origin.site;
        finding->is_minor = group->pools < 2 && gpu->ooms.count == 0;
        finding->explains_oom = moment == &gpu->at_last_oom &&
                                group->bytes >= MT_LAST(gpu->ooms)->request - mt_higher(moment->card_free, 0);
        mt_add_advice(finding, advise(window, moment, group));
    }
}

const mt_rule mt_pool_cache_rule = {{"pool_cache", MT_WASTE, .is_alarm = false}, .on_gpu = find_pool_cache};
