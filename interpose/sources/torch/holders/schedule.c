#include "interpose/sources/torch/holders/schedule.h"

#include "base/clock.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/quick_path.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum { ALLOWANCE = 500000, TIME_IN_SHARES = 100 }; /* in microseconds */

/* No finding is about less. */
enum { LEAST_LEVEL = 16 << 20, LEAST_GROWTH = 64 << 10 };

/* Growth is searched after this many new highs, and then after each four times as many. */
enum { FIRST_RISES = 4 };

/* A search need not go through the libraries' objects for less than this, or than this part of the total. */
enum { LEAST_UNTRACED = 96 << 20, LEVEL_IN_LEAST_UNTRACED = 50 };

/* Of one occasion, on the GPUs or on the host. */
typedef struct {
    _Atomic uint64_t highest, searched, rises;
} gauge;

static struct {
    gauge gauges[MT_AT_HIGH_WATER][2];
    _Atomic uint64_t visits[MT_AT_HIGH_WATER];
    _Atomic bool is_growing[MT_AT_HIGH_WATER], follows_failure;
    _Atomic uint64_t high_water, high_water_searched, next_high_water;
    _Atomic uint64_t began_at, spent, untraceable;
    _Atomic unsigned served;
} schedule;

static _Atomic int training_threads;
static MT_THREAD_LOCAL bool is_training_thread;
static pthread_key_t thread_end;

static void on_thread_end(void *unused) {
    (void)unused;
    training_threads--;
}

static void make_key(void) {
    pthread_key_create(&thread_end, on_thread_end);
}

void mt_note_training_thread(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (is_training_thread)
        return;
    is_training_thread = true;
    training_threads++;
    pthread_once(&once, make_key);
    pthread_setspecific(thread_end, &thread_end);
}

static bool is_power_of_four(uint64_t number) {
    return number && (number & (number - 1)) == 0 && __builtin_ctzll(number) % 2 == 0;
}

static bool has_grown(gauge *of, uint64_t level) {
    if (level <= of->highest)
        return false;
    of->highest = level;
    uint64_t rises = ++of->rises;
    return rises >= FIRST_RISES && is_power_of_four(rises) && level >= of->searched + LEAST_GROWTH;
}

/* A peak that no search came near is waited for once, in case it comes again. */
static void await_last_peak(void) {
    uint64_t peak = schedule.high_water;
    if (peak > schedule.high_water_searched + schedule.high_water_searched / 16)
        schedule.next_high_water = peak - peak / 64;
}

bool mt_is_search_due(mt_occasion occasion, mt_levels levels) {
    gauge *gpus = &schedule.gauges[occasion][0], *host = &schedule.gauges[occasion][1];
    uint64_t visit = ++schedule.visits[occasion], level = levels.on_gpus ? levels.on_gpus : levels.on_host;
    await_last_peak();
    bool gpus_grow = has_grown(gpus, levels.on_gpus), host_grows = has_grown(host, levels.on_host);
    uint64_t searched = levels.on_gpus ? gpus->searched : host->searched;
    /* The second call or pass is the first to meet what an earlier one left. */
    bool is_new =
        occasion != MT_AT_UPDATE && level >= LEAST_LEVEL &&
        (visit == 2 || level > searched + searched / 8 || atomic_exchange(&schedule.follows_failure, false));
    if (!is_new && !gpus_grow && !host_grows)
        return false;
    schedule.is_growing[occasion] = gpus_grow || host_grows || gpus->rises > FIRST_RISES;
    gpus->searched = levels.on_gpus;
    host->searched = levels.on_host;
    return true;
}

MT_QUICK bool mt_is_near_peak(uint64_t allocated) {
    if (allocated > atomic_load_explicit(&schedule.high_water, memory_order_relaxed))
        schedule.high_water = allocated;
    if (allocated < LEAST_LEVEL ||
        allocated < atomic_load_explicit(&schedule.next_high_water, memory_order_relaxed))
        return false;
    schedule.high_water_searched = schedule.high_water;
    schedule.next_high_water = allocated + allocated / 2;
    return true;
}

static bool are_searches_off(void) {
    const char *choice = getenv("MEMTRACE_HOLDERS");
    return choice && strcmp(choice, "0") == 0;
}

/* Each reason and occasion gets one search whatever the budget, so that a short job has its answer. Searches
 * within a call are many, and must leave time for the others. */
static bool can_afford(mt_occasion occasion, bool is_growth, bool is_glance) {
    if (!schedule.began_at)
        schedule.began_at = mt_microseconds();
    uint64_t earned = ALLOWANCE + (mt_microseconds() - schedule.began_at) / TIME_IN_SHARES;
    unsigned bit = 1U << (is_growth ? MT_OCCASIONS : occasion);
    bool is_first = !(atomic_fetch_or(&schedule.served, bit) & bit);
    return is_first || schedule.spent + (is_glance ? ALLOWANCE / 2 : 0) < earned;
}

bool mt_plan_search(mt_occasion occasion, mt_levels levels, mt_search_request *request) {
    bool is_growth = occasion < MT_AT_HIGH_WATER && schedule.is_growing[occasion];
    request->reason = occasion == MT_AT_EXIT      ? MT_SEARCH_AT_EXIT
                      : occasion == MT_AT_FAILURE ? MT_SEARCH_AT_OOM
                      : is_growth                 ? MT_SEARCH_FOR_GROWTH
                                                  : MT_SEARCH_AT_PEAK;
    request->is_before_backward = occasion == MT_AT_BACKWARD;
    request->is_alone = training_threads <= is_training_thread;
    uint64_t total = levels.on_gpus + levels.on_host;
    uint64_t slack = is_growth || occasion == MT_AT_EXIT
                         ? LEAST_GROWTH
                         : mt_larger(LEAST_UNTRACED, total / LEVEL_IN_LEAST_UNTRACED);
    /* Within an expression, some tensors have no name yet, and no search would find one. */
    bool is_glance = !is_growth && (occasion == MT_AT_CALL || occasion == MT_AT_HIGH_WATER);
    slack += !is_glance ? 0 : occasion == MT_AT_CALL ? total / 3 : total;
    request->enough = mt_less(total, schedule.untraceable + slack);
    if (occasion == MT_AT_FAILURE)
        schedule.follows_failure = true;
    return total > 0 && !are_searches_off() && can_afford(occasion, is_growth, is_glance);
}

/* What a whole search misses, such as cuBLAS's workspace, the next would miss too. */
void mt_account_for_search(mt_levels levels, mt_search_result result) {
    uint64_t missed = mt_less(levels.on_gpus + levels.on_host, result.bytes);
    schedule.spent += result.microseconds;
    if (result.has_read_all || missed < schedule.untraceable)
        schedule.untraceable = missed;
}

void mt_renew_search_schedule(void) {
    memset(&schedule, 0, sizeof schedule);
}

static void reset_in_child(void) {
    training_threads = is_training_thread;
    mt_renew_search_schedule();
}
MT_LISTEN(forked, reset_in_child);
