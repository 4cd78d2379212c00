#include "interpose/control/rank.h"

#include "base/attempt.h"
#include "base/launchers.h"
#include "base/process.h"
#include "base/rank_list.h"
#include "base/words.h"
#include "interpose/control/summary.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static _Atomic long own_rank = -1, own_world_size = -1;
static _Atomic bool is_spawned;

bool mt_is_spawned_rank(void) {
    return is_spawned;
}

/* A spawned process inherits its parent's variables, so its spawn index is the better rank. The exceptions
 * are a RANK that the script has set since, and one that shows that this is not the first node. */
static bool is_inherited(mt_rank_info given) {
    if (given.kind != MT_GLOBAL_RANK)
        return given.kind != MT_LOCAL_RANK;
    char **at_start = mt_first_environment(getpid());
    bool is_first_node = given.rank == 0 && mt_count_in(at_start, "RANK") == 0;
    free((void *)at_start);
    return is_first_node;
}

void mt_find_own_rank(void) {
    mt_rank_info given = mt_launcher_rank(getpid(), environ);
    long index = MT_ASK(spawn_number) - 1;
    is_spawned = index >= 0;
    if (is_spawned && is_inherited(given))
        given = (mt_rank_info){MT_LOCAL_RANK, index, -1};
    own_rank = given.rank;
    own_world_size = given.kind == MT_NO_RANK ? 1 : given.world_size;
}

long mt_own_rank(void) {
    return own_rank;
}

static const char *rank_list(void) {
    const char *list = getenv(MT_RANKS_VARIABLE);
    return list && *list ? list : "all";
}

bool mt_is_to_be_dormant(void) {
    long rank = own_rank < 0 ? 0 : own_rank;
    return mt_are_all_dormant() ||
           (mt_is_rank_list(rank_list()) && !mt_list_has_rank(rank_list(), rank, rank));
}

void mt_check_rank_list(void) {
    char quoted[256];
    const char *list = rank_list();
    if (own_rank > 0)
        return; /* Only rank 0 warns. */
    if (!mt_is_rank_list(list))
        mt_say(MT_RANKS_VARIABLE
               "=%s is no list of ranks, so all are recorded. Give one such as " MT_RANK_LIST_EXAMPLE ".",
               mt_shell_word(list, quoted, sizeof quoted));
    else if (own_world_size > 0 && !mt_list_has_rank(list, 0, own_world_size - 1))
        mt_say(MT_RANKS_VARIABLE
               "=%s names no rank of this job, whose highest is %ld, so nothing is recorded. "
               "Change it, or use memtrace attach.",
               mt_shell_word(list, quoted, sizeof quoted), own_world_size - 1);
}

static void record_rank_and_size(void) {
    mt_note_rank(own_world_size == 1 ? -1 : own_rank);
    mt_set_number("rank", own_rank < 0 ? 0 : own_rank);
    mt_set_number("world_size", own_world_size); /* Also when unknown, to replace an earlier value. */
}

static void record_attempt(void) {
    mt_attempt attempt;
    if (!mt_find_attempt(&attempt))
        return;
    mt_set_property("agent", attempt.agent);
    mt_set_property("rendezvous", attempt.rendezvous);
    mt_set_number("restarts", attempt.restarts);
    mt_set_number("local_rank", attempt.local_rank);
    mt_set_number("worker_start", (long long)attempt.worker_start);
}

/* Shells and launchers write no trace, so a parent alone would not lead from one trace to another. */
static void record_ancestors(void) {
    char list[128] = "";
    size_t length = 0;
    mt_process_facts facts;
    for (long pid = getppid(); pid > 0 && length + sizeof "4194304," < sizeof list; pid = facts.parent) {
        length += (size_t)snprintf(list + length, sizeof list - length, "%s%ld", length ? "," : "", pid);
        mt_read_process(pid, &facts);
    }
    mt_set_property("ancestors", list);
}

static bool is_gpu_offered(void) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    return (!visible || (*visible && *visible != '-')) &&
           (getenv(VGPU_CARD_VARIABLE) || access("/dev/nvidiactl", F_OK) == 0);
}

void mt_record_rank(void) {
    record_rank_and_size();
    record_attempt();
    if (mt_is_worker())
        return;
    record_ancestors();
    mt_set_number("began_as_worker", mt_began_as_worker());
    mt_set_number("gpu_offered", is_gpu_offered());
    if (mt_is_rank_list(rank_list()))
        mt_set_property("chosen_ranks", rank_list());
}

/* If the launcher gave this very process a rank in a larger world, the process group is only part of the
 * job. */
static bool is_part_of_larger_job(long world_size) {
    if (is_spawned || own_world_size <= world_size)
        return false;
    mt_rank_info given = mt_launcher_rank(getpid(), environ);
    return given.kind == MT_GLOBAL_RANK && given.world_size > world_size;
}

static void correct_rank(long rank, long world_size) {
    if ((own_rank == rank && own_world_size == world_size) || world_size < 2 ||
        is_part_of_larger_job(world_size))
        return;
    own_rank = rank;
    own_world_size = world_size;
    record_rank_and_size();
}
MT_LISTEN(rank_found, correct_rank);
