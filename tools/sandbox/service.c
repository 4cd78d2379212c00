#include "tools/sandbox/service.h"

#include "base/clock.h"
#include "tools/sandbox/discards.h"
#include "tools/sandbox/file_calls.h"
#include "tools/sandbox/hub.h"
#include "tools/sandbox/members.h"
#include "tools/sandbox/notes.h"
#include "tools/sandbox/traps.h"
#include "vgpu/sandbox/requests.h"

#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* GRACE_MS lets what the command leaves behind, such as a tee, finish by itself. */
enum { TICK_MS = 10, IDLE_MS = 250, GRACE_MS = 700 };

enum { LARGEST_COPY = 16 << 20, MOST_COPIED = 128 << 20 };

/* What the guardian waits for. The job's open connections follow. */
enum { COMMAND, TRAPS, REQUESTS, HUB, HUB_REPORTS, FIRST_CONNECTION, MOST_WAITED = 64 };

typedef struct {
    const mt_sandbox *sandbox;
    const mt_served_descriptors *served;
    struct pollfd waited[MOST_WAITED];
    nfds_t count;
    pid_t gateway;
    uint64_t copied; /* bytes of files that were opened for both reading and writing */
    bool is_exit_announced;
} service;

/* Copying a file into a layer changes its ctime there, and a file that the job made has no real twin. */
static bool is_original(const mt_sandbox *sandbox, pid_t asker, const char *path) {
    struct stat real, seen;
    return sandbox->mark.files != MT_FILES_OPEN && !mt_is_within_any(path, &sandbox->writable) &&
           !mt_is_within(path, sandbox->scratch) && !mt_is_made_by_job(path) && lstat(path, &real) == 0 &&
           lstat(mt_format("/proc/%d/root%s", asker, path), &seen) == 0 &&
           real.st_ctim.tv_sec == seen.st_ctim.tv_sec && real.st_ctim.tv_nsec == seen.st_ctim.tv_nsec;
}

/* A small file is copied into its layer, up to a total, since a copy behaves just like the real file. */
static bool needs_stand_in(service *state, pid_t asker, const char *path) {
    if (!is_original(state->sandbox, asker, path))
        return false;
    uint64_t size = mt_file_size(path);
    bool is_copied = state->sandbox->mark.files == MT_FILES_LAYERED && size <= LARGEST_COPY &&
                     state->copied + size <= MOST_COPIED;
    state->copied += is_copied ? size : 0;
    return !is_copied;
}

static void answer_request(service *state, int connection) {
    const mt_sandbox *sandbox = state->sandbox;
    char request[PATH_MAX] = "";
    const char *text = request + 1;
    struct ucred peer = {0};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer});
    if (recv(connection, request, sizeof request - 1, 0) <= 0 ||
        mt_sandbox_mark_of(peer.pid).guardian != sandbox->mark.guardian)
        return;
    if (request[0] == MT_REQUEST_WRITE_FAILED && sandbox->mark.files == MT_FILES_LAYERED)
        mt_report_refusal(sandbox, text);
    if (request[0] == MT_REQUEST_LOOKUP_FAILED && sandbox->mark.is_offline)
        mt_note_connection(mt_quoted(text));
    if (request[0] == MT_REQUEST_COMMAND_ENDS) {
        state->is_exit_announced = true;
        mt_report_discards(sandbox, state->served->ram_store);
        if (*text)
            mt_note_failure();
    }
    char answer = (char)(request[0] == MT_REQUEST_NEEDS_STAND_IN && needs_stand_in(state, peer.pid, text));
    send(connection, &answer, 1, MSG_NOSIGNAL);
}

static void relay_hub_report(service *state) {
    char text[256] = "";
    int *reports = &state->waited[HUB_REPORTS].fd;
    if (read(*reports, text, sizeof text - 1) > 0) {
        text[strcspn(text, "\n")] = '\0';
        mt_note_push(text);
        return;
    }
    mt_note_no_gateway();
    close(state->served->hub); /* So that the job's requests fail, and do not hang. */
    close(*reports);
    *reports = -1;
}

static void serve_for(service *state, int milliseconds) {
    struct pollfd *waited = state->waited;
    waited[REQUESTS].events = state->count < MOST_WAITED ? POLLIN : 0;
    if (poll(waited, state->count, milliseconds) <= 0)
        return;
    if (waited[TRAPS].revents & POLLIN)
        mt_serve_trap(state->sandbox, waited[TRAPS].fd);
    else if (waited[TRAPS].revents)
        waited[TRAPS].fd = -1;
    if (waited[HUB_REPORTS].revents)
        relay_hub_report(state);
    if (waited[HUB].revents) {
        state->gateway = mt_start_hub_gateway(state->sandbox, waited[HUB].fd, &waited[HUB_REPORTS].fd);
        waited[HUB].fd = -1;
    }
    for (nfds_t i = state->count; i-- > FIRST_CONNECTION;) {
        if (!waited[i].revents)
            continue;
        answer_request(state, waited[i].fd);
        close(waited[i].fd);
        waited[i] = waited[--state->count];
    }
    int connection = waited[REQUESTS].revents ? accept4(waited[REQUESTS].fd, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (connection >= 0)
        waited[state->count++] = (struct pollfd){connection, POLLIN, 0};
}

/* False if processes are still left after that long. */
static bool serve_the_rest(service *state, int64_t milliseconds, int between_looks) {
    int64_t began = mt_milliseconds();
    while (!mt_await_members(state->sandbox, 0)) {
        int64_t looked = mt_milliseconds();
        if (looked - began > milliseconds)
            return false;
        while (mt_milliseconds() - looked < between_looks)
            serve_for(state, between_looks);
    }
    return true;
}

void mt_serve_sandbox(const mt_sandbox *sandbox, const mt_command_watch *command,
                      const mt_served_descriptors *served) {
    service state = {sandbox, served, .count = FIRST_CONNECTION};
    const int first[] = {[COMMAND] = command->descriptor,
                         [TRAPS] = served->traps,
                         [REQUESTS] = served->requests,
                         [HUB] = served->hub,
                         [HUB_REPORTS] = -1};
    for (int i = 0; i < FIRST_CONNECTION; i++)
        state.waited[i] = (struct pollfd){first[i], POLLIN, 0};
    while (!mt_has_command_ended(command))
        serve_for(&state, command->descriptor >= 0 ? -1 : IDLE_MS);
    state.waited[COMMAND].fd = -1;

    int status; /* The kernel reports this only after the command's parent has reaped it. */
    bool is_empty = serve_the_rest(&state, TICK_MS, TICK_MS);
    if (!is_empty && !(mt_read_command_status(command, &status) && status == SIGKILL))
        is_empty = serve_the_rest(&state, GRACE_MS, TICK_MS);
    bool may_others_finish =
        state.is_exit_announced || (mt_read_command_status(command, &status) && WIFEXITED(status));
    if (!is_empty && !may_others_finish)
        mt_end_members(sandbox);
    mt_report_discards(sandbox, served->ram_store);
    if (!is_empty && may_others_finish) {
        dup2(STDIN_FILENO, STDERR_FILENO); /* Whoever reads the job's pipe must not wait for the guardian. */
        serve_the_rest(&state, INT64_MAX, IDLE_MS);
    }
    if (state.gateway > 0 && kill(state.gateway, SIGTERM) == 0)
        waitpid(state.gateway, NULL, 0);
}
