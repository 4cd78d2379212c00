#include "interpose/sources/host/usage.h"

#include "base/kernel_text.h"
#include "base/text.h"
#include "interpose/runtime/cache.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ROLLED_UP_IN_A_MICROSECOND = 100 << 10 };

/* The wait between rollups, in microseconds. It grows with the age of the newest process, so that the
 * budget is spread over a job of any length evenly enough to show a trend. */
enum { SHORTEST_WAIT = 90000, LONGEST_WAIT = 2000000, AGE_IN_WAITS = 5 };

static const mt_budget for_rollups = {.one_in = 200, .most_credit = 1500000};
static const mt_budget for_descriptors = {.one_in = 400, .most_credit = 100000};

#define EACH_MEMBER(member, tree)                                                                            \
    MT_EACH(member, (tree)->members)                                                                         \
        if (!(member)->is_gone)

static bool is_shared_memory(int folder, const char *descriptor) {
    char target[16] = "";
    return readlinkat(folder, descriptor, target, sizeof target - 1) > 0 &&
           (mt_starts_with(target, "/dev/shm/") || mt_starts_with(target, "/memfd:"));
}

/* Counts shared memory by open descriptors: a queued batch is mapped by nobody, and a received one is not
 * resident until it is read. */
static uint64_t sum_open_shared_memory(const mt_process_tree *tree) {
    mt_cache seen = {0};
    uint64_t total = 0;
    EACH_MEMBER(member, tree) {
        char path[32];
        snprintf(path, sizeof path, "%s/fd", member->folder);
        DIR *listing = opendir(path);
        if (!listing)
            continue;
        for (const struct dirent *entry; (entry = readdir(listing));) {
            struct stat file;
            if (!is_shared_memory(dirfd(listing), entry->d_name) ||
                fstatat(dirfd(listing), entry->d_name, &file, 0) != 0)
                continue;
            const uint64_t key[] = {file.st_dev, file.st_ino};
            if (!mt_cache_find(&seen, key, sizeof key) &&
                mt_cache_add(&seen, key, sizeof key, (mt_cached){0}))
                total += (uint64_t)file.st_blocks * 512;
        }
        closedir(listing);
    }
    mt_cache_clear(&seen);
    return total;
}

/* New shared memory shows in the kernel's total, which each sample has anyway. gVisor has no such total. */
static void look_at_descriptors(mt_usage *usage, const mt_process_tree *tree, uint64_t all_shared) {
    if (!usage->descriptors.one_in)
        usage->descriptors = for_descriptors;
    int64_t now = mt_clock(CLOCK_MONOTONIC);
    bool is_known = all_shared == usage->all_shared_then && now - usage->descriptors_at < LONGEST_WAIT &&
                    !tree->has_only_sums;
    if (is_known || !mt_can_afford(&usage->descriptors, usage->descriptors_cost, now))
        return;
    usage->all_shared_then = all_shared;
    usage->descriptors_at = now;
    int64_t began = mt_clock(CLOCK_THREAD_CPUTIME_ID);
    usage->shared_open = sum_open_shared_memory(tree);
    usage->descriptors_cost = mt_clock(CLOCK_THREAD_CPUTIME_ID) - began;
    mt_spend(&usage->descriptors, usage->descriptors_cost);
}

/* gVisor does not say which pages a process shares, but it counts the whole sandbox's anonymous and shared
 * memory, each page once. Whatever of that the tree's own figures cannot cover while nothing is forked is
 * other programs'. */
static uint64_t anonymous_in_sandbox(mt_usage *usage, const mt_process_tree *tree, uint64_t shared) {
    char text[4096];
    mt_read_text("/proc", "meminfo", text, sizeof text);
    uint64_t whole = mt_number_after(text, "AnonPages:"), resident = 0, own = 0;
    bool has_forks = false;
    EACH_MEMBER(member, tree) {
        resident += member->anonymous;
        own += member->private_bytes;
        has_forks |= member->is_forked;
    }
    if (!whole)
        return own;
    whole = mt_less(whole, shared);
    if (!has_forks)
        usage->of_outsiders = mt_less(whole, resident);
    return mt_smaller(resident, mt_less(whole, usage->of_outsiders));
}

void mt_measure_tree(mt_usage *usage, mt_process_tree *tree, mt_host_sample *sample) {
    uint64_t most_shared = 0, all_shared = 0, all_swap = 0, most_swap = 0, most_inherited = 0;
    sample->anonymous = 0;
    EACH_MEMBER(member, tree) {
        if (member->is_new || !member->is_forked)
            member->inherited = member->is_forked ? member->anonymous : 0;
        member->private_bytes = mt_less(member->anonymous, member->inherited);
        sample->anonymous += member->private_bytes;
        most_inherited = mt_larger(member->inherited, most_inherited);
        most_shared = mt_larger(member->shared, most_shared);
        most_swap = mt_larger(member->swap, most_swap);
        all_shared += member->shared;
        all_swap += member->swap;
    }
    sample->anonymous += most_inherited ? usage->among_children : 0;
    sample->shared_mapped =
        most_shared + mt_less(mt_smaller(usage->shared_in_rollups, all_shared), most_shared);
    sample->swap = most_swap + mt_less(mt_less(all_swap, usage->swap_twice), most_swap);
    look_at_descriptors(usage, tree, sample->shared_cache);
    sample->shared_open = usage->shared_open;
    if (tree->has_only_sums)
        sample->anonymous = anonymous_in_sandbox(usage, tree, usage->shared_open);
}

bool mt_are_rollups_due(mt_usage *usage, const mt_process_tree *tree) {
    uint64_t resident = 0;
    unsigned forked = 0, sharing = 0;
    bool has_new = false;
    EACH_MEMBER(member, tree) {
        resident += member->anonymous + member->shared + member->files;
        forked += member->is_forked;
        sharing += member->shared > 0;
        /* A new process may be a vfork, which briefly has its parent's page tables. */
        has_new |= member->is_new;
    }
    if (!usage->rollups.one_in)
        usage->rollups = for_rollups;
    int64_t now = mt_clock(CLOCK_MONOTONIC);
    usage->grown_at = has_new ? now : usage->grown_at;
    int64_t wait = (now - usage->grown_at) / AGE_IN_WAITS;
    wait = wait < SHORTEST_WAIT ? SHORTEST_WAIT : wait > LONGEST_WAIT ? LONGEST_WAIT : wait;
    int64_t cost = (int64_t)(resident / ROLLED_UP_IN_A_MICROSECOND);
    return (forked > 0 || sharing > 1) && !tree->has_only_sums && !has_new &&
           now - usage->rollups_at >= wait &&
           mt_can_afford(&usage->rollups, cost > usage->rollups_cost ? cost : usage->rollups_cost, now);
}

typedef struct {
    uint64_t resident_anonymous, anonymous, shared, swap_twice, private_bytes;
} share;

static bool read_rollup(const mt_member *member, share *own) {
    char text[2048];
    if (!mt_read_text(member->folder, "smaps_rollup", text, sizeof text))
        return false;
    uint64_t resident = mt_number_after(text, "Anonymous:"), dirty = mt_number_after(text, "Private_Dirty:");
    bool is_split = mt_text_after(text, "Pss_Anon:") != NULL; /* Since Linux 5.3. */
    *own = (share){resident, is_split ? mt_number_after(text, "Pss_Anon:") : mt_smaller(dirty, resident),
                   mt_number_after(text, "Pss_Shmem:"),
                   mt_less(mt_number_after(text, "Swap:"), mt_number_after(text, "SwapPss:")), 0};
    /* Private_Dirty may include shared memory. A page that is not private adds at most half its size to
     * PSS. */
    uint64_t at_least = mt_less(2 * own->anonymous, resident), at_most = mt_smaller(dirty, own->anonymous);
    uint64_t estimate = mt_less(dirty, own->shared);
    own->private_bytes = mt_smaller(mt_larger(estimate, at_least), at_most);
    return true;
}

static void adopt(mt_usage *usage, mt_process_tree *tree, const share *shares) {
    uint64_t all = 0, assigned = 0;
    usage->shared_in_rollups = usage->swap_twice = 0;
    EACH_MEMBER(member, tree) {
        const share *own = &shares[member - tree->members.items];
        member->inherited = member->is_forked ? mt_less(own->resident_anonymous, own->private_bytes) : 0;
        assigned += own->resident_anonymous - member->inherited;
        all += own->anonymous;
        usage->shared_in_rollups += own->shared;
        usage->swap_twice += own->swap_twice;
    }
    usage->among_children = mt_less(all, assigned);
}

void mt_read_rollups(mt_usage *usage, mt_process_tree *tree) {
    int64_t began = mt_clock(CLOCK_THREAD_CPUTIME_ID);
    share *shares = calloc(tree->members.count, sizeof *shares);
    bool is_whole = shares != NULL;
    EACH_MEMBER(member, tree)
        is_whole =
            is_whole && (read_rollup(member, &shares[member - tree->members.items]) || !member->is_forked);
    /* The shares of two different sets of processes do not add up. */
    if (is_whole && !mt_has_tree_changed(tree))
        adopt(usage, tree, shares);
    free(shares);
    usage->rollups_at = mt_clock(CLOCK_MONOTONIC);
    usage->rollups_cost = mt_clock(CLOCK_THREAD_CPUTIME_ID) - began;
    mt_spend(&usage->rollups, usage->rollups_cost);
}
