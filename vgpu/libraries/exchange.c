#include "vgpu/libraries/exchange.h"

#include "base/clock.h"
#include "vgpu/cards.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define TIMEOUT_VARIABLE "MEMTRACE_VGPU_TIMEOUT"

/* PyTorch's own limit for a collective. */
enum { USUAL_TIMEOUT_SECONDS = 600 };

/* Two payloads, used in turn: a rank can be one exchange ahead of its peers, but never two. */
typedef struct {
    _Atomic pid_t pid;
    _Atomic unsigned long posted;
    unsigned char payloads[2][VGPU_LARGEST_PAYLOAD];
} slot;

struct vgpu_board {
    _Atomic int joined;
    slot slots[]; /* then a mailbox for each pair, whose pages cost nothing until they are used */
};

static size_t board_size(int ranks) {
    return sizeof(struct vgpu_board) + (size_t)ranks * (sizeof(slot) + (size_t)ranks * sizeof(vgpu_mailbox));
}

static struct vgpu_board *map_board(const char *name, int ranks) {
    char path[VGPU_GROUP_NAME_SIZE + 16];
    snprintf(path, sizeof path, "/memtrace-vgpu-%s", name);
    int file = shm_open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        return NULL;
    struct vgpu_board *board = MAP_FAILED;
    if (ftruncate(file, (off_t)board_size(ranks)) == 0)
        board = mmap(NULL, board_size(ranks), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    if (board == MAP_FAILED || ++board->joined == ranks)
        shm_unlink(path); /* Unlinked now, so that nothing is left behind however the job ends. */
    return board == MAP_FAILED ? NULL : board;
}

vgpu_group *vgpu_join_group(const char *name, int rank, int ranks) {
    vgpu_group *group = malloc(sizeof *group);
    bool is_alone = getenv(VGPU_WORLD_VARIABLE);
    struct vgpu_board *board = group && !is_alone ? map_board(name, ranks) : NULL;
    if (!group || (!board && !is_alone)) {
        free(group);
        return NULL;
    }
    *group = (vgpu_group){.rank = rank, .ranks = ranks, .board = board};
    snprintf(group->name, sizeof group->name, "%s", name);
    if (board)
        board->slots[rank].pid = getpid();
    return group;
}

void vgpu_leave_group(vgpu_group *group) {
    if (group->board)
        munmap(group->board, board_size(group->ranks));
    free(group);
}

void *vgpu_next_payload(const vgpu_group *group) {
    return group->board->slots[group->rank].payloads[(group->exchanges + 1) % 2];
}

const void *vgpu_payload_of(const vgpu_group *group, int rank) {
    return group->board->slots[rank].payloads[group->exchanges % 2];
}

void vgpu_post(vgpu_group *group) {
    group->board->slots[group->rank].posted = ++group->exchanges;
}

int vgpu_missing_rank(const vgpu_group *group) {
    for (int rank = 0; rank < group->ranks; rank++)
        if (group->board->slots[rank].posted < group->exchanges)
            return rank;
    return VGPU_NOBODY;
}

vgpu_mailbox *vgpu_mailbox_of(const vgpu_group *group, int sender, int receiver) {
    return (vgpu_mailbox *)(group->board->slots + group->ranks) + sender * group->ranks + receiver;
}

static double timeout_seconds(void) {
    const char *text = getenv(TIMEOUT_VARIABLE);
    double seconds = text ? strtod(text, NULL) : 0;
    return seconds > 0 ? seconds : USUAL_TIMEOUT_SECONDS;
}

bool vgpu_wait_for(const vgpu_group *group, int peer, vgpu_wait *wait) {
    double now = (double)mt_microseconds() / 1e6;
    if (!wait->pause)
        *wait = (vgpu_wait){now, .pause = 20000};
    pid_t pid = group->board->slots[peer].pid;
    bool is_dead = pid && kill(pid, 0) != 0 && errno == ESRCH;
    /* The peer may have done its part just before it exited, so the caller gets one more look. */
    if (is_dead && wait->is_hopeless) {
        fprintf(stderr,
                "memtrace vgpu: rank %d exited without joining a collective that rank %d is waiting in.\n",
                peer, group->rank);
        return false;
    }
    wait->is_hopeless = is_dead;
    if (now - wait->since > timeout_seconds()) {
        fprintf(
            stderr,
            "memtrace vgpu: rank %d has not, in %g seconds, joined a collective that rank %d is waiting in. "
            "If it is only slow, raise " TIMEOUT_VARIABLE ".\n",
            peer, timeout_seconds(), group->rank);
        return false;
    }
    nanosleep(&(struct timespec){.tv_nsec = wait->pause}, NULL);
    wait->pause += wait->pause < 5000000 ? wait->pause / 4 : 0;
    return true;
}
