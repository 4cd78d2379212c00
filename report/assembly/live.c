#include "report/assembly/live.h"

#include "base/clock.h"
#include "report/assembly/live_traces.h"
#include "report/query/hosts/endings.h"
#include "report/query/live/hosts.h"

/* Breakdowns may take this many microseconds of CPU for each millisecond, and save up so many. GPUs take
 * turns, and the one in focus has several. */
enum { ALLOWANCE = 4, MOST_SAVED = 20000, TURNS_OF_FOCUS = 4 };

struct mt_live {
    mt_live_view view;
    mt_live_traces traces;
    bool has_chosen;
    int64_t chosen_pid, chosen_rank;
    unsigned chosen_device;
    int64_t allowance, refreshed_at;
};

mt_live *mt_new_live(const char *run) {
    mt_live *live = mt_allocate(1, sizeof *live);
    live->view.run = mt_intern(run);
    return live;
}

static int by_rank_then_device(const void *a, const void *b) {
    const mt_live_gpu *first = *(const mt_live_gpu *const *)a, *second = *(const mt_live_gpu *const *)b;
    return first->rank != second->rank ? mt_compare((uint64_t)first->rank, (uint64_t)second->rank)
                                       : mt_compare(first->device, second->device);
}

/* Where no GPU is used, the CPU stands in: that of each process that trains, or failing that of any. */
static int standing_of(const mt_live_gpu *gpu) {
    return gpu->device != MT_HOST_DEVICE ? 2 : gpu->steps > 0;
}

static void gather_gpus(mt_live *live) {
    mt_live_view *view = &live->view;
    int best = 0;
    view->gpus.count = 0;
    MT_EACH_POINTER(trace, live->traces.list) {
        for (unsigned number = 0; trace->is_rank && number < MT_MAX_DEVICES; number++) {
            mt_live_gpu *gpu = trace->devices[number] ? &trace->devices[number]->gpu : NULL;
            if (!gpu || standing_of(gpu) < best)
                continue;
            view->gpus.count = standing_of(gpu) > best ? 0 : view->gpus.count;
            best = standing_of(gpu);
            *MT_APPEND(view->gpus) = gpu;
        }
    }
    MT_SORT(view->gpus, by_rank_then_device);
}

static void judge_processes(mt_live *live) {
    mt_live_view *view = &live->view;
    mt_host_logs logs = {0};
    view->errors.count = 0;
    view->is_running = false;
    view->world_size = MT_UNKNOWN;
    view->earlier_attempts = live->traces.earlier_attempts;
    MT_EACH_POINTER(trace, live->traces.list) {
        if (trace->error)
            *MT_APPEND(view->errors) = trace->error;
        if (!trace->is_rank)
            continue;
        *MT_APPEND(logs) = &trace->index->host;
        view->is_running |= !trace->has_ended;
        view->world_size = mt_higher(view->world_size, trace->index->host.world_size);
    }
    mt_report endings = {.run = view->run, .deaths = {view->deaths.items, 0}};
    mt_judge_endings(&logs, &endings);
    view->deaths = endings.deaths;
    free((void *)endings.doubts.items);
    mt_update_live_hosts(&logs, view);
    free((void *)logs.items);
}

static int64_t trouble_of(const mt_live_gpu *gpu) {
    return gpu->oom_count > 0 && !gpu->last_oom.caught ? INT64_MAX : gpu->max_allocated;
}

/* A rank that was chosen stays so when its process is restarted. */
static void find_focus(mt_live *live) {
    mt_live_view *view = &live->view;
    int64_t best = -1;
    view->focus = 0;
    for (size_t i = 0; i < view->gpus.count; i++) {
        const mt_live_gpu *gpu = view->gpus.items[i];
        bool is_chosen = gpu->rank == live->chosen_rank && gpu->device == live->chosen_device;
        int64_t claim = !live->has_chosen ? trouble_of(gpu)
                        : is_chosen       ? 1 + (gpu->pid == live->chosen_pid)
                                          : 0;
        view->focus = claim > best ? i : view->focus;
        best = mt_higher(best, claim);
    }
}

static mt_live_device *device_at(const mt_live *live, size_t place) {
    return (mt_live_device *)live->view.gpus.items[place];
}

static void break_down(const mt_live *live, size_t place) {
    mt_live_device *device = device_at(live, place);
    mt_query *query;
    if (!mt_begin_query(device->index, device->gpu.device, &query))
        mt_break_down_latest_peak(query, &device->long_lived, place == live->view.focus, &device->gpu);
    mt_end_query(query);
    device->is_stale = false;
    device->broken_down_at = mt_milliseconds();
}

/* SIZE_MAX if all are up to date. */
static size_t whose_turn(const mt_live *live) {
    size_t chosen = SIZE_MAX;
    int64_t longest = -1;
    for (size_t i = 0; i < live->view.gpus.count; i++) {
        int64_t wait = mt_higher(live->refreshed_at - device_at(live, i)->broken_down_at, 0) *
                       (i == live->view.focus ? TURNS_OF_FOCUS : 1);
        if (device_at(live, i)->is_stale && wait > longest) {
            chosen = i;
            longest = wait;
        }
    }
    return chosen;
}

/* What has nothing to show yet does not wait for its turn, and nor does the last word on a process. */
static void break_down_what_is_due(const mt_live *live) {
    for (size_t i = 0; i < live->view.gpus.count; i++) {
        const mt_live_device *device = device_at(live, i);
        if (!device->broken_down_at || (device->is_stale && device->gpu.has_ended) ||
            (i == live->view.focus && !device->gpu.has_sites))
            break_down(live, i);
    }
}

static void break_down_in_turn(mt_live *live) {
    int64_t now = mt_milliseconds(), earned = live->allowance + (now - live->refreshed_at) * ALLOWANCE;
    live->allowance = earned < MOST_SAVED ? earned : MOST_SAVED;
    live->refreshed_at = now;
    for (size_t place; live->allowance > 0 && (place = whose_turn(live)) != SIZE_MAX;) {
        int64_t before = mt_clock(CLOCK_THREAD_CPUTIME_ID);
        break_down(live, place);
        live->allowance -= mt_clock(CLOCK_THREAD_CPUTIME_ID) - before;
    }
}

const mt_live_view *mt_refresh_live(mt_live *live) {
    mt_catch_up_with_run(live->view.run, &live->traces);
    gather_gpus(live);
    judge_processes(live);
    find_focus(live);
    break_down_what_is_due(live);
    break_down_in_turn(live);
    return &live->view;
}

void mt_move_focus(mt_live *live, int64_t by) {
    mt_live_view *view = &live->view;
    if (view->gpus.count == 0)
        return;
    view->focus = mt_smaller((uint64_t)mt_higher((int64_t)view->focus + by, 0), view->gpus.count - 1);
    const mt_live_gpu *gpu = view->gpus.items[view->focus];
    live->has_chosen = true;
    live->chosen_pid = gpu->pid;
    live->chosen_rank = gpu->rank;
    live->chosen_device = gpu->device;
    break_down_what_is_due(live);
}

void mt_live_free(mt_live *live) {
    mt_live_traces_free(&live->traces);
    free((void *)live->view.gpus.items);
    free(live->view.hosts.items);
    free((void *)live->view.deaths.items);
    free((void *)live->view.errors.items);
    free(live);
}
