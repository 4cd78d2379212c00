#include "interpose/control/worker_traces.h"

#include "base/clock.h"
#include "base/list.h"
#include "base/process.h"
#include "base/scope.h"
#include "interpose/control/size_limit.h"
#include "interpose/runtime/recorder.h"
#include "trace/disk.h"
#include "trace/exit_info.h"
#include "trace/format.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* MOST_ENDED bounds the number of ended workers' traces, to keep a run quick to read. */
enum { MOST_ENDED = 512, MOST_ANCESTORS = 16 };

typedef struct {
    char name[NAME_MAX + 1];
    uint64_t size;
    time_t begun;
    uint64_t written; /* in nanoseconds */
    uint32_t worth;
} ended_trace;

typedef struct {
    MT_LIST(ended_trace) ended;
    long ancestors[MOST_ANCESTORS]; /* the parent first; then zeros */
    int eldest_traced;              /* an index into those, or -1 */
    bool is_of_worker;
} trace_listing;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic uint32_t own_worth;
static time_t loaded_at;

/* A forked child inherits loaded_at, so for a worker that is near the start of the job. */
__attribute__((constructor)) static void note_start(void) {
    loaded_at = time(NULL);
}

static void find_ancestors(trace_listing *found) {
    mt_process_facts facts = {.parent = getppid()};
    for (int i = 0; i < MOST_ANCESTORS && facts.parent > 0; i++)
        if (!mt_read_process(found->ancestors[i] = facts.parent, &facts))
            break;
}

static void count_trace(trace_listing *found, int folder, const char *name, mt_trace_name parts) {
    struct stat status;
    for (int i = found->eldest_traced + 1; i < MOST_ANCESTORS; i++)
        if (found->ancestors[i] == parts.pid)
            found->eldest_traced = i;
    bool has_ended = kill((pid_t)parts.pid, 0) != 0 && errno == ESRCH;
    ended_trace *added = has_ended && fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0
                             ? MT_TRY_APPEND(found->ended)
                             : NULL;
    if (!added)
        return;
    *added = (ended_trace){.size = (uint64_t)status.st_size,
                           .begun = parts.time,
                           .written = (uint64_t)status.st_mtim.tv_sec * 1000000000 +
                                      (uint64_t)status.st_mtim.tv_nsec};
    snprintf(added->name, sizeof added->name, "%s", name);
}

static void list_traces(const char *folder, trace_listing *found) {
    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof hostname - 1);
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        mt_trace_name parts = mt_read_trace_name(entry->d_name, hostname);
        if (parts.pid)
            count_trace(found, dirfd(listing), entry->d_name, parts);
    }
    if (listing)
        closedir(listing);
}

/* Traces older than this are another job's, in a reused folder. A worker's parent is of its job, unless
 * the worker is an orphan. */
static time_t start_of_job(const trace_listing *found) {
    bool has_parent_in_job = found->is_of_worker && found->ancestors[0] != 1;
    int eldest = found->eldest_traced >= 0 ? found->eldest_traced : has_parent_in_job ? 0 : -1;
    uint64_t ticks = eldest < 0 ? 0 : mt_process_start_time(found->ancestors[eldest]);
    time_t since_boot = mt_clock(CLOCK_BOOTTIME) / 1000000;
    time_t started = time(NULL) - since_boot + (time_t)(ticks / (uint64_t)sysconf(_SC_CLK_TCK)) - 1;
    return ticks && started < loaded_at ? started : loaded_at;
}

static bool read_worth(int file, void *worth) {
    mt_file_header header;
    bool is_read = mt_read_at(file, &header, sizeof header, 0);
    bool is_trace = is_read && memcmp(header.magic, MT_TRACE_MAGIC, sizeof header.magic) == 0;
    *(uint32_t *)worth = is_trace ? header.worth : 0;
    return is_read;
}

/* Those that are to be kept longest come first. */
static int by_worth(const void *first, const void *second) {
    const ended_trace *a = first, *b = second;
    return a->worth != b->worth ? mt_compare(b->worth, a->worth) : mt_compare(b->written, a->written);
}

static bool is_within(const trace_listing *found, uint64_t cap) {
    uint64_t size = 0;
    MT_EACH(each, found->ended)
        size += each->size;
    return found->ended.count <= MOST_ENDED && size <= cap;
}

/* Leaves only the expendable traces of this job. */
static void find_expendable(const char *folder, trace_listing *found) {
    time_t since = start_of_job(found);
    char path[PATH_MAX + NAME_MAX];
    size_t kept = 0;
    MT_EACH(each, found->ended) {
        snprintf(path, sizeof path, "%s/%s", folder, each->name);
        if (each->begun < since)
            continue;
        if (strcmp(strstr(each->name, MT_TRACE_SUFFIX), MT_TRACE_SUFFIX MT_DRAFT_SUFFIX) == 0)
            unlink(path); /* Its process was killed while abridging. */
        else if (mt_with_file(path, 0, read_worth, &each->worth) && each->worth)
            found->ended.items[kept++] = *each;
    }
    found->ended.count = kept;
}

/* Removes down to three quarters of the bound, so that the next workers need not open every trace again. */
static bool remove_least_worth(const char *folder, trace_listing *found, uint64_t cap) {
    if (!is_within(found, cap))
        find_expendable(folder, found);
    if (found->ended.count == 0 || is_within(found, cap))
        return false;
    qsort(found->ended.items, found->ended.count, sizeof(ended_trace), by_worth);
    char path[PATH_MAX + NAME_MAX];
    uint64_t size = 0;
    for (size_t i = 0; i < found->ended.count; i++) {
        size += found->ended.items[i].size;
        snprintf(path, sizeof path, "%s/%s", folder, found->ended.items[i].name);
        if (i > 0 && (i >= MOST_ENDED / 4 * 3 || size > cap / 4 * 3))
            unlink(path);
    }
    return true;
}

static mt_admission make_room(const char *folder, bool is_worker, bool is_ending) {
    trace_listing found = {.eldest_traced = -1, .is_of_worker = is_worker};
    find_ancestors(&found);
    if (folder)
        list_traces(folder, &found);
    mt_admission admission = {.is_expendable = is_worker || found.eldest_traced >= 0};
    admission.has_removed =
        (admission.is_expendable || is_ending) && remove_least_worth(folder, &found, mt_read_cap());
    free(found.ended.items);
    return admission;
}

mt_admission mt_admit_process(const char *folder, bool is_worker) {
    return make_room(folder, is_worker, false);
}

void mt_bound_ended_workers(const char *folder) {
    if (make_room(folder, false, true).has_removed)
        mt_set_property(MT_WORKERS_REMOVED, "1");
}

static void set_worth(uint32_t worth, bool is_rise) {
    MT_LOCK(&lock);
    if (!is_rise || (own_worth && worth > own_worth)) {
        own_worth = worth;
        mt_set_trace_worth(worth);
    }
}

void mt_record_admission(mt_admission admission) {
    if (admission.is_expendable)
        set_worth(1, false);
    if (admission.has_removed)
        mt_set_property(MT_WORKERS_REMOVED, "1");
}

void mt_keep_own_trace(void) {
    if (!own_worth)
        return;
    MT_GUARD(guard);
    (void)guard; /* A trace that has ended early is kept too. */
    set_worth(0, false);
}

/* A trace's worth rises by one for each doubling of its tensors past 1 MiB. */
static void note_host_total(uint64_t bytes) {
    uint32_t worth = 64 - (uint32_t)__builtin_clzll(bytes >> 19 | 1);
    if (own_worth && worth > own_worth)
        set_worth(worth, true);
}
MT_LISTEN(host_total, note_host_total);

static void reset_in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    own_worth = 0;
}
MT_LISTEN(forked, reset_in_child);
