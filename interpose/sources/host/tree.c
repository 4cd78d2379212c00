#include "interpose/sources/host/tree.h"

#include "base/kernel_text.h"
#include "base/process.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool has_library(long pid, const char *name) {
    char *maps = mt_read_proc(pid, "maps", &(size_t){0});
    bool is_found = maps && strstr(maps, name);
    free(maps);
    return is_found;
}

long mt_find_root(void) {
    long root = getpid();
    mt_process_facts facts;
    for (long pid = getppid(); pid > 0 && has_library(pid, "/libmemtrace.so") && mt_read_process(pid, &facts);
         pid = facts.parent)
        if (!mt_is_shell(pid))
            root = pid;
    return root;
}

static bool is_member(const mt_process_tree *tree, long pid) {
    MT_EACH(member, tree->members)
        if (member->pid == pid)
            return true;
    return false;
}

/* gVisor reports no process flags. There a fork shows by having its parent's auxv, whose addresses are
 * random. */
static bool shares_exec_with_parent(long pid, long parent) {
    char vectors[2][512] = {"", ""}, file[32];
    for (size_t i = 0; i < 2; i++) {
        snprintf(file, sizeof file, "%ld/auxv", i ? parent : pid);
        if (!mt_read_text("/proc", file, vectors[i], sizeof vectors[i]))
            return false;
    }
    return memcmp(vectors[0], vectors[1], sizeof vectors[0]) == 0;
}

static bool is_fork(const mt_process_tree *tree, long pid, const mt_process_facts *facts) {
    return facts->is_forked || (tree->has_only_sums && shares_exec_with_parent(pid, facts->parent));
}

static bool admit(mt_process_tree *tree, long pid) {
    mt_process_facts facts;
    if (is_member(tree, pid) || !mt_read_process(pid, &facts))
        return false;
    bool is_child = is_member(tree, facts.parent);
    if (!is_child && pid != tree->root && pid != getpid())
        return false;
    mt_member *member = MT_TRY_APPEND(tree->members);
    if (!member)
        return false;
    *member = (mt_member){pid, facts.parent, is_child && is_fork(tree, pid, &facts), .is_new = true};
    snprintf(member->folder, sizeof member->folder, "/proc/%d", (int)pid);
    return true;
}

/* A cheap sign that processes may have started. Threads take pids too, so it also changes when none has. */
static long newest_pid(void) {
    char text[128];
    mt_read_text("/proc", "loadavg", text, sizeof text);
    const char *last = strrchr(text, ' ');
    return last ? strtol(last, NULL, 10) : 0;
}

static int by_number(const void *a, const void *b) {
    return mt_compare(*(const unsigned long *)a, *(const unsigned long *)b);
}

static mt_pid_list list_pids(void) {
    mt_pid_list pids = {0};
    DIR *listing = opendir("/proc");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        long pid = strtol(entry->d_name, NULL, 10), *added = pid > 0 ? MT_TRY_APPEND(pids) : NULL;
        if (added)
            *added = pid;
    }
    if (listing)
        closedir(listing);
    if (pids.items)
        qsort(pids.items, pids.count, sizeof *pids.items, by_number);
    return pids;
}

static bool was_listed(const mt_process_tree *tree, long pid) {
    return tree->listed.items && bsearch(&pid, tree->listed.items, tree->listed.count, sizeof pid, by_number);
}

/* Only the pids that are new are looked into. Pids wrap round, so a child may come before its parent. */
static void discover(mt_process_tree *tree) {
    long newest = newest_pid();
    if (newest && newest == tree->newest_pid)
        return;
    mt_pid_list pids = list_pids();
    admit(tree, tree->root);
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        MT_EACH(pid, pids)
            has_grown |= !was_listed(tree, *pid) && admit(tree, *pid);
    }
    free(tree->listed.items);
    tree->listed = pids;
    tree->newest_pid = newest;
}

static void read_counters(const mt_process_tree *tree, mt_member *member) {
    char text[8192];
    mt_read_text(member->folder, "status", text, sizeof text);
    member->is_gone = !mt_text_after(text, "VmRSS:");
    const char *name = mt_text_after(text, "Name:");
    if (name)
        snprintf(member->name, sizeof member->name, "%.*s", (int)strcspn(name, "\n"), name);
    member->anonymous = mt_number_after(text, tree->has_only_sums ? "VmRSS:" : "RssAnon:");
    member->shared = mt_number_after(text, "RssShmem:");
    member->files = mt_number_after(text, "RssFile:");
    member->swap = mt_number_after(text, "VmSwap:");
    mt_process_facts facts;
    if (member->is_forked && mt_read_process(member->pid, &facts))
        member->is_forked = is_fork(tree, member->pid, &facts);
}

static bool gives_only_sums(void) {
    char text[8192];
    return mt_read_text("/proc/self", "status", text, sizeof text) && !mt_text_after(text, "RssAnon:");
}

void mt_refresh_tree(mt_process_tree *tree) {
    if (!tree->listed.items)
        tree->has_only_sums = gives_only_sums();
    size_t kept = 0;
    MT_EACH(member, tree->members) {
        member->is_new = false;
        if (!member->is_gone)
            tree->members.items[kept++] = *member;
    }
    tree->members.count = kept;
    discover(tree);
    MT_EACH(member, tree->members)
        read_counters(tree, member);
}

bool mt_has_tree_changed(const mt_process_tree *tree) {
    mt_pid_list pids = newest_pid() == tree->newest_pid ? (mt_pid_list){0} : list_pids();
    bool has_changed = false;
    mt_process_facts facts;
    for (size_t i = 0; i < pids.count && !has_changed; i++)
        has_changed = !was_listed(tree, pids.items[i]) && mt_read_process(pids.items[i], &facts) &&
                      is_member(tree, facts.parent);
    free(pids.items);
    for (size_t i = 0; i < tree->members.count && !has_changed; i++)
        has_changed = !tree->members.items[i].is_gone && !mt_read_process(tree->members.items[i].pid, &facts);
    return has_changed;
}

void mt_process_tree_free(mt_process_tree *tree) {
    free(tree->members.items);
    free(tree->listed.items);
}
