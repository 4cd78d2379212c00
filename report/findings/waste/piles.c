#include "report/findings/waste/piles.h"

#include "report/findings/waste/waste.h"

/* Any job keeps tensors from two ticks: its batch, and the one fetched ahead. */
enum { FEWEST_TICKS = 3, FEWEST_IN_ASCENT = 4, FEWEST_RISES = 3, FEWEST_TICKS_WHEN_FULL = 8 };

/* A pile that is added to at random is silent for longer than this many mean gaps one time in twenty. */
enum { MOST_SILENT_GAPS = 3 };

static uint64_t tick_of(const mt_peak_window *window, mt_viewpoint view, uint64_t event) {
    return view.counts_calls ? mt_calls_by(window, event) : mt_span_of(window->timeline, event)->step;
}

static bool may_pile_up(const mt_peak_window *window, mt_viewpoint view, const mt_allocation *allocation) {
    mt_role role = allocation->role;
    const mt_site_statistics *statistics = &window->statistics[allocation->context->id];
    if (!mt_is_live_at(allocation, view.position) || allocation->birth->step == 0 ||
        mt_role_has(role, MT_NEVER_LEAKS) || statistics->is_collected_late || allocation->is_explained ||
        mt_is_in_graph_pool(allocation))
        return false;
    return !view.counts_calls ||
           (allocation->birth->step == mt_span_at(window->timeline, view.position)->step &&
            !mt_is_activation(allocation) && role != MT_GRADIENTS && !statistics->is_consumed &&
            !allocation->is_unused_graph);
}

static bool has_stopped(const mt_pile *of, uint64_t now) {
    uint64_t length = of->last_tick - of->first_tick;
    return now - of->last_tick > mt_smaller(of->longest_gap, MOST_SILENT_GAPS * length / (of->ticks - 1)) + 1;
}

static int64_t mean_rate(const mt_pile *of) {
    return (of->bytes - of->first_bytes) / (int64_t)(of->last_tick - of->first_tick);
}

static int64_t rate_of_pile(const mt_peak_window *window, mt_viewpoint view, const mt_pile *of) {
    uint64_t now = tick_of(window, view, view.position - 1);
    if (of->ticks < FEWEST_TICKS || has_stopped(of, now))
        return 0;
    uint64_t longest = window->statistics[of->oldest->context->id].most_steps_alive;
    /* A queue frees its oldest tensors one by one, and is no leak. */
    bool is_queue = view.is_end && !view.counts_calls ? longest + 1 >= now - of->first_tick && longest > 1
                                                      : tick_of(window, view, of->oldest->until) + 1 <
                                                            tick_of(window, view, of->newest->until);
    return is_queue ? 0 : mean_rate(of);
}

static bool do_batches_ascend(const mt_peak_window *window, const mt_ascent *like) {
    for (uint64_t id = 1; id <= mt_definition_count(window->trace->reader, MT_CONTEXT); id++)
        if (window->trace->contexts[id].facts->module &&
            window->statistics[id].highest.count + 1 >= like->count)
            return true;
    return false;
}

/* A line that only makes ever larger scratch has no earlier tensor to copy from. */
static bool has_predecessor(const mt_peak_window *window, const mt_allocation *allocation) {
    MT_EACH_ROW(at, window->query, allocation->born, allocation->born)
        if (at.born < allocation->born &&
            window->trace->contexts[at.row->context].facts->python == allocation->context->facts->python)
            return true;
    return allocation->context->concatenates;
}

/* The growth of one tensor that is copied into a larger one each time, as by torch.cat. */
static int64_t rate_of_ascent(const mt_peak_window *window, mt_viewpoint view,
                              const mt_allocation *allocation) {
    const mt_ascent *ascent = &window->statistics[allocation->context->id].highest;
    if (ascent->count < FEWEST_IN_ASCENT || allocation->module || allocation->role == MT_INPUTS ||
        allocation->born < ascent->first_born)
        return 0;
    uint64_t length = tick_of(window, view, ascent->last_born) - tick_of(window, view, ascent->first_born);
    return length < FEWEST_TICKS || do_batches_ascend(window, ascent) || !has_predecessor(window, allocation)
               ? 0
               : (ascent->last_elements - ascent->first_elements) * allocation->width / (int64_t)length;
}

/* The growth of a line that runs more often in each step, as a hook does that is registered again and again.
 * What a backward pass frees is left out, since that rises with the length of a sequence, and so are
 * gradients, which rise as layers are unfrozen. */
static int64_t rate_of_multiplying(const mt_peak_window *window, mt_viewpoint view, const mt_pile *of) {
    const mt_site_statistics *site = &window->statistics[of->oldest->context->id];
    const mt_tally *tally = &site->tally;
    if (view.counts_calls || site->is_consumed || mt_role_has(of->oldest->role, MT_IS_MODEL_STATE) ||
        tally->rises < FEWEST_RISES || of->count < tally->last_count * 3 / 4)
        return 0;
    uint64_t length = tally->last_rise - tally->first_rise, gaps = tally->rises - 1;
    if (window->timeline->steps > tally->last_rise + length / gaps + 1)
        return 0;
    return of->bytes / (int64_t)of->count * (int64_t)(tally->rise * gaps) / (int64_t)length;
}

static void add_to_pile(mt_pile *of, const mt_allocation *allocation, uint64_t tick) {
    if (!of->oldest)
        *of = (mt_pile){.first_tick = tick, .last_tick = tick, .oldest = allocation};
    of->longest_gap = mt_larger(of->longest_gap, tick - of->last_tick);
    of->ticks += !of->newest || tick != of->last_tick;
    of->count++;
    of->bytes += allocation->bytes;
    of->first_bytes += tick == of->first_tick ? allocation->bytes : 0;
    of->last_tick = tick;
    of->newest = allocation;
}

bool mt_is_in_container(const mt_peak_window *window, const mt_piles *piles,
                        const mt_allocation *allocation) {
    if (!piles->container || !may_pile_up(window, piles->view, allocation))
        return false;
    mt_holder holder = mt_holder_at(window, allocation, piles->held_at);
    return holder.kind == MT_HELD_BY_UNKNOWN
               ? piles->list[allocation->context->id].is_like_main && !mt_is_activation(allocation)
               : holder.path == piles->container;
}

static void mark_piles_like_main(const mt_peak_window *window, mt_piles *piles) {
    const mt_allocation *main = piles->main->oldest;
    mt_frame line = mt_site_of_allocation(window, main).at;
    for (mt_pile *each = piles->list; each < piles->list + mt_context_count(window->query); each++) {
        if (!each->oldest || each->oldest->made_shape != main->made_shape)
            continue;
        mt_frame own = mt_site_of_allocation(window, each->oldest).at;
        each->is_like_main = own.file == line.file && own.line == line.line;
    }
}

/* One list may be filled by many call chains, each too seldom to be a pile of its own. */
static void add_rest_of_container(const mt_peak_window *window, mt_piles *piles) {
    mt_holder holder = mt_holder_at(window, piles->main->oldest, piles->held_at);
    if (holder.kind != MT_HELD_BY_VARIABLE)
        return;
    piles->container = holder.path;
    mark_piles_like_main(window, piles);
    mt_pile whole = {0};
    int64_t rest = 0;
    MT_EACH_ALLOCATION(allocation, window) {
        if (!mt_is_in_container(window, piles, allocation))
            continue;
        add_to_pile(&whole, allocation, tick_of(window, piles->view, allocation->born));
        rest += piles->list[allocation->context->id].rate ? 0 : allocation->bytes;
    }
    if (rest == 0 || whole.ticks < FEWEST_TICKS)
        return;
    int64_t rate = mean_rate(&whole);
    for (const mt_pile *each = piles->list; each < piles->list + mt_context_count(window->query); each++)
        if (each->rate && !mt_is_in_container(window, piles, each->oldest))
            rate += each->rate;
    piles->rate = mt_higher(piles->rate, rate);
    piles->bytes += rest;
}

static void find_rate(const mt_peak_window *window, mt_viewpoint view, mt_pile *of) {
    if (of->ticks >= FEWEST_TICKS) {
        of->rate = rate_of_pile(window, view, of);
        return;
    }
    of->rate = rate_of_multiplying(window, view, of);
    of->multiplies = of->rate > 0;
    of->is_ascent = !of->multiplies;
    if (of->is_ascent)
        of->rate = rate_of_ascent(window, view, of->newest);
}

static bool is_in_deque_left_out(const mt_peak_window *window, mt_viewpoint view, const mt_pile *of) {
    if (!view.room_for_deques || !of->rate)
        return false;
    mt_holder holder = mt_holder_at(window, of->oldest, view.position);
    return mt_stops_within(&holder, of->rate, view.room_for_deques);
}

static bool may_be_pool(const mt_peak_window *window, const mt_pile *of) {
    return of->rate && of->ticks >= FEWEST_TICKS &&
           window->statistics[of->oldest->context->id].most_steps_alive > FEWEST_TICKS;
}

/* A full pool that is replaced at random keeps some of its oldest, as a leak does. But it was as large a
 * while ago. */
static void drop_full_pools(const mt_peak_window *window, mt_piles *piles) {
    uint64_t then = piles->view.position - piles->view.position / 4;
    uint64_t since =
        tick_of(window, piles->view, piles->view.position - 1) - tick_of(window, piles->view, then - 1);
    if (since < FEWEST_TICKS_WHEN_FULL || mt_is_within(&window->query->index->gaps, then))
        return;
    mt_allocations earlier = mt_allocations_at(window->query, then);
    int64_t *bytes = mt_allocate(mt_context_count(window->query), sizeof *bytes);
    MT_EACH(allocation, earlier)
        bytes[allocation->context->id] += allocation->bytes;
    for (size_t id = 0; id < mt_context_count(window->query); id++) {
        mt_pile *own = &piles->list[id];
        if (may_be_pool(window, own) && own->bytes - bytes[id] < own->rate * (int64_t)since / 4)
            own->rate = 0;
    }
    free(bytes);
    free(earlier.items);
}

mt_piles mt_find_piles(const mt_peak_window *window, mt_viewpoint view) {
    size_t count = mt_context_count(window->query);
    mt_piles piles = {view, .held_at = view.position, .list = mt_allocate(count, sizeof *piles.list)};
    MT_EACH_ALLOCATION(allocation, window)
        if (may_pile_up(window, view, allocation))
            add_to_pile(&piles.list[allocation->context->id], allocation,
                        tick_of(window, view, allocation->born));
    bool has_pool = false;
    for (mt_pile *each = piles.list; each < piles.list + count; each++) {
        if (each->newest)
            find_rate(window, view, each);
        each->rate = is_in_deque_left_out(window, view, each) ? 0 : each->rate;
        has_pool |= may_be_pool(window, each);
    }
    if (has_pool && view.is_end)
        drop_full_pools(window, &piles);
    piles.main = piles.list;
    for (const mt_pile *each = piles.list; each < piles.list + count; each++) {
        piles.main = each->rate > piles.main->rate ? each : piles.main;
        piles.rate += each->rate;
        piles.bytes += each->rate ? each->bytes : 0;
    }
    /* What is garbage by now may have had a name while it grew. */
    if (piles.rate > 0 && mt_holder_at(window, piles.main->oldest, view.position).kind == MT_HELD_BY_CYCLE)
        piles.held_at = piles.main->newest->born + 1;
    if (piles.rate > 0 && !piles.main->is_ascent && !piles.main->multiplies)
        add_rest_of_container(window, &piles);
    return piles;
}
