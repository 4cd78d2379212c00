#include "tools/sandbox/members.h"

#include "base/process.h"
#include "tools/sandbox/sockets.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { TICK_MS = 10, MOST_ROUNDS = 100, ROUND_MS = 100 };

mt_pids mt_members(const mt_sandbox *sandbox) {
    mt_pids pids = mt_pids_in("/proc");
    size_t count = 0;
    MT_EACH(pid, pids) {
        mt_sandbox_mark mark = mt_sandbox_mark_of(*pid);
        if (mark.guardian == sandbox->mark.guardian && mark.salt == sandbox->mark.salt &&
            mt_process_start_time(*pid))
            pids.items[count++] = *pid;
    }
    pids.count = count;
    return pids;
}

bool mt_await_members(const mt_sandbox *sandbox, int milliseconds) {
    /* One look can miss a process that forks and exits meanwhile, so it takes two that find nobody. */
    for (int empty_looks = 0; empty_looks < 2;) {
        mt_pids members = mt_members(sandbox);
        free(members.items);
        empty_looks = members.count ? 0 : empty_looks + 1;
        if (members.count && (milliseconds -= TICK_MS) < 0)
            return false;
        if (members.count)
            usleep(TICK_MS * 1000);
    }
    return true;
}

void mt_end_members(const mt_sandbox *sandbox) {
    int rounds = 0;
    do {
        mt_pids members = mt_members(sandbox);
        MT_EACH(pid, members)
            kill(*pid, SIGKILL);
        free(members.items);
    } while (!mt_await_members(sandbox, ROUND_MS) && ++rounds < MOST_ROUNDS);
}

bool mt_is_port_of_other_sandbox(const mt_sandbox *sandbox, const char *protocol, unsigned port) {
    mt_pids pids = mt_pids_in("/proc");
    bool is_served = false;
    for (size_t i = 0, last_asked = 0; i < pids.count && !is_served; i++) {
        mt_sandbox_mark mark = mt_sandbox_mark_of(pids.items[i]);
        if (!mark.is_offline || mark.guardian == sandbox->mark.guardian || mark.guardian == last_asked)
            continue;
        last_asked = mark.guardian;
        mt_servers servers = mt_servers_on_port(pids.items[i], protocol, port);
        is_served = servers.count > 0;
        free(servers.items);
    }
    free(pids.items);
    return is_served;
}

static bool holds(pid_t pid, const char *wanted) {
    DIR *listing = opendir(mt_format("/proc/%d/fd", pid));
    bool is_held = false;
    for (const struct dirent *entry; listing && !is_held && (entry = readdir(listing));) {
        char target[40] = "";
        is_held = readlinkat(dirfd(listing), entry->d_name, target, sizeof target - 1) > 0 &&
                  strcmp(target, wanted) == 0;
    }
    if (listing)
        closedir(listing);
    return is_held;
}

bool mt_is_socket_of_member(const mt_sandbox *sandbox, uint64_t inode) {
    char wanted[40];
    snprintf(wanted, sizeof wanted, "socket:[%lu]", (unsigned long)inode);
    mt_pids members = mt_members(sandbox);
    bool is_held = holds(getpid(), wanted); /* The guardian serves the job too. */
    for (size_t i = 0; i < members.count && !is_held; i++)
        is_held = holds(members.items[i], wanted);
    free(members.items);
    return is_held;
}
