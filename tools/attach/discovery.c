#include "tools/attach/discovery.h"

#include "base/launchers.h"
#include "base/process.h"
#include "report/render/terminal.h"
#include "tools/attach/connection.h"
#include "tools/attach/process.h"
#include "vgpu/cards.h"

#include <inttypes.h>
#include <unistd.h>

enum { LONGEST_COMMAND = 70, MOST_LISTED = 16 };

typedef struct {
    pid_t pid, parent;
    long rank; /* -1 for a lone process */
    const char *command;
    bool has_device;
} candidate;

typedef MT_LIST(candidate) candidates;

static mt_rank_info launcher_rank_of(pid_t pid) {
    char **environment = mt_first_environment(pid);
    mt_rank_info given = mt_launcher_rank(pid, environment);
    free((void *)environment);
    return given;
}

static bool has_device_mapped(pid_t pid) {
    char *maps = mt_read_proc(pid, "maps", &(size_t){0});
    bool is_mapped =
        maps && (strstr(maps, " /dev/nvidia") || strstr(maps, " /dev/dxg") || strstr(maps, VGPU_DEVICE_FILE));
    free(maps);
    return is_mapped;
}

/* mp.spawn tells its processes their index only by an argument, but it starts them in order. */
static long spawn_index(const candidates *earlier, const candidate *spawned) {
    long index = 0;
    for (size_t i = 0; i < earlier->count; i++)
        index += earlier->items[i].parent == spawned->parent &&
                 strstr(earlier->items[i].command, "multiprocessing.spawn");
    return index;
}

static candidates find_candidates(void) {
    candidates found = {0};
    mt_pids pids = mt_pids_in("/proc");
    for (const pid_t *pid = pids.items; pid < pids.items + pids.count; pid++) {
        mt_control_message answer;
        bool has_answered = *pid != getpid() && mt_ask(*pid, &answer);
        bool has_device = has_device_mapped(*pid);
        if (!has_answered && !has_device)
            continue;
        candidate next = {*pid, mt_parent_of(*pid), -1, mt_command_of(*pid), has_device};
        if (next.command == mt_command_of(next.parent) && !has_answered && has_device_mapped(next.parent))
            continue; /* A forked worker. */
        mt_rank_info given = launcher_rank_of(*pid);
        next.rank = has_answered ? answer.rank : given.rank;
        if ((next.rank < 0 || (!has_answered && given.kind == MT_TASK_RANK)) &&
            strstr(next.command, "multiprocessing.spawn"))
            next.rank = spawn_index(&found, &next);
        *MT_APPEND(found) = next;
    }
    free(pids.items);
    return found;
}

static long rank_of(const candidate *process) {
    return process->rank < 0 ? 0 : process->rank;
}

/* A launcher may have started CUDA too. It has no rank, or a scheduler's rank that one of its children
 * shares. */
static bool is_launcher(const candidates *all, const candidate *process) {
    for (const candidate *other = all->items; other < all->items + all->count; other++)
        if (other->rank >= 0 && (other->rank == rank_of(process) || !process->has_device) &&
            mt_descends_from(other->pid, process->pid))
            return process->rank < 0 || launcher_rank_of(process->pid).kind == MT_TASK_RANK;
    return false;
}

/* What gave the process its rank: the nearest ancestor without it. A lone process is its own job. */
static pid_t job_of(const candidate *process) {
    if (process->rank < 0)
        return process->pid;
    mt_rank_info own = launcher_rank_of(process->pid);
    pid_t job = process->parent;
    for (mt_rank_info above; own.kind != MT_NO_RANK && job > 1 &&
                             (above = launcher_rank_of(job)).kind == own.kind && above.rank == own.rank;)
        job = mt_parent_of(job);
    return job;
}

static candidates select_from(const candidates *all, int64_t rank, pid_t job) {
    candidates chosen = {0};
    for (const candidate *each = all->items; each < all->items + all->count; each++)
        if ((rank < 0 || rank_of(each) == rank) &&
            (!job || each->pid == job || mt_descends_from(each->pid, job)) && !is_launcher(all, each))
            *MT_APPEND(chosen) = *each;
    return chosen;
}

static void print_list(const candidates *listed) {
    fprintf(stderr, "%8s %5s %8s  %s\n", "JOB", "RANK", "PID", "COMMAND");
    for (size_t i = 0; i < listed->count && i < MOST_LISTED; i++) {
        const candidate *each = &listed->items[i];
        fprintf(stderr, "%8d %5ld %8d  %s\n", job_of(each), rank_of(each), each->pid,
                mt_fitted(each->command, LONGEST_COMMAND));
    }
    if (listed->count > MOST_LISTED)
        fprintf(stderr, "and %zu more\n", listed->count - MOST_LISTED);
}

static mt_error explain_absence(const candidates *all, int64_t rank, pid_t job) {
    const char *where = job ? mt_format("of job %d", job) : "on this host";
    candidates others = select_from(all, -1, job);
    if (others.count > 0)
        print_list(&others);
    free(others.items);
    if (others.count > 0)
        return mt_format("no process %s is rank %" PRId64
                         ". Choose one of those above, or run this on the node that has it.",
                         where, rank);
    return mt_format(
        "no process %s that you may look into is using a GPU. Wait until the job is, or name it with --pid. "
        "For another user's job, use sudo.",
        where);
}

static mt_error explain_choice(const candidates *matches, int64_t rank) {
    print_list(matches);
    for (size_t i = 1; i < matches->count; i++)
        if (job_of(&matches->items[i]) != job_of(matches->items))
            return mt_format("several jobs have a rank %" PRId64
                             ". Choose one of those above with --job, as in --job %d.",
                             rank, job_of(matches->items));
    return mt_format("several processes are rank %" PRId64
                     ". Choose one of those above with --pid, or give its pid to --job.",
                     rank);
}

static mt_error check_alive(pid_t pid) {
    return mt_process_start_time(pid)
               ? NULL
               : mt_format("there is no process %d. Find the job's with ps or nvidia-smi.", pid);
}

mt_error mt_find_rank(int64_t rank, pid_t job, pid_t *pid) {
    mt_error error = job ? check_alive(job) : NULL;
    if (error)
        return error;
    candidates all = find_candidates(), matches = select_from(&all, rank, job);
    if (matches.count == 1)
        *pid = matches.items->pid;
    else
        error = matches.count ? explain_choice(&matches, rank) : explain_absence(&all, rank, job);
    free(matches.items);
    free(all.items);
    return error;
}

mt_error mt_settle_pid(pid_t *pid) {
    mt_error error = check_alive(*pid);
    if (error)
        return error;
    /* The user may have taken a thread's id from top. */
    *pid = (pid_t)strtol(mt_status_of(*pid, "Tgid"), NULL, 10);
    if (has_device_mapped(*pid))
        return NULL;
    candidates all = find_candidates(), below = select_from(&all, -1, *pid);
    if (below.count == 1) {
        *pid = below.items->pid;
    } else if (below.count > 1) {
        print_list(&below);
        error = mt_format("process %d only launches those above. Choose one, as in --rank %ld --job %d.",
                          *pid, rank_of(below.items), *pid);
    }
    free(below.items);
    free(all.items);
    return error;
}
