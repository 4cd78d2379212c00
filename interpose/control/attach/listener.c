#include "interpose/control/attach/listener.h"

#include "base/control.h"
#include "interpose/control/attach/recording.h"
#include "interpose/control/attach/socket_file.h"
#include "interpose/control/rank.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/own_threads.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum { REQUEST_TIMEOUT_MS = 500, CHECK_PERIOD_MS = 2000, EXIT_TIMEOUT_MS = 2000 };

static const char *_Atomic own_trace;
static _Atomic bool is_exiting, is_at_work;
static mt_descriptor listening, client, folder;

static void reply(int connection, mt_control_kind kind, const char *text) {
    mt_control_send(connection, kind, mt_own_rank(), text, -1);
}

static void tell_client(const char *text) {
    reply(mt_descriptor_number(&client), MT_CONTROL_NOTICE, text);
}

static void part_from_client(mt_control_kind last_word, const char *text) {
    mt_divert_messages(NULL);
    reply(mt_descriptor_number(&client), last_word, text);
    mt_close_descriptor(&client);
    mt_close_descriptor(&folder);
}

/* The folder comes as a descriptor, so the job need not see its path or have the right to follow it. */
static void attach(int connection, int given_folder) {
    client = mt_keep_descriptor(connection);
    folder = mt_keep_descriptor(given_folder);
    char folder_path[32];
    snprintf(folder_path, sizeof folder_path, "/proc/self/fd/%d", mt_descriptor_number(&folder));
    mt_divert_messages(tell_client);
    mt_trace_path trace;
    const char *failure = !client.number ? "it has no descriptor to spare"
                          : is_exiting   ? "it is exiting"
                                         : mt_begin_attach(folder_path, MT_FOR_COMMAND, &trace);
    if (failure)
        part_from_client(MT_CONTROL_FAILED, failure);
    else
        reply(mt_descriptor_number(&client), MT_CONTROL_ATTACHED, basename(trace.text));
}

/* The socket folder's mode keeps other users out too, but someone may have changed that mode. */
static bool is_from_owner(int connection) {
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

static void serve(int connection) {
    mt_control_message request;
    int given_folder = -1;
    bool is_request =
        is_from_owner(connection) &&
        mt_control_receive(connection, REQUEST_TIMEOUT_MS, &request, &given_folder) &&
        (request.kind == MT_CONTROL_ASK || (request.kind == MT_CONTROL_ATTACH && given_folder >= 0));
    const char *trace = own_trace;
    if (is_request && request.kind == MT_CONTROL_ATTACH && !trace && !mt_is_attached()) {
        attach(connection, given_folder);
        return;
    }
    if (is_request)
        reply(connection,
              trace              ? MT_CONTROL_RECORDING
              : mt_is_attached() ? MT_CONTROL_BUSY
                                 : MT_CONTROL_DORMANT,
              trace ? trace : "");
    if (given_folder >= 0)
        close(given_folder);
    close(connection);
}

static void *run(void *unused) {
    pthread_setname_np(pthread_self(), "memtrace-attach");
    if (!mt_ensure_socket(&listening) && !own_trace && !is_exiting)
        mt_say("no socket could be made in /tmp or /dev/shm, so memtrace attach cannot wake this process. "
               "Make one of them writable.");
    for (;; mt_ensure_socket(&listening)) {
        struct pollfd watched[] = {{mt_descriptor_number(&listening), POLLIN, 0},
                                   {mt_descriptor_number(&client), POLLIN, 0}};
        is_at_work = false;
        poll(watched, 2, CHECK_PERIOD_MS);
        is_at_work = true;
        if (is_exiting)
            break;
        if (client.number && (watched[1].revents || mt_descriptor_number(&client) < 0)) {
            MT_NOTIFY(attach_ends);
            mt_end_attach();
            part_from_client(MT_CONTROL_DETACHED, "");
        }
        if (!watched[0].revents)
            continue;
        int connection = accept4(mt_descriptor_number(&listening), NULL, NULL, SOCK_CLOEXEC);
        if (connection >= 0)
            serve(connection);
        else /* Pause, since accept would fail again at once. */
            poll(NULL, 0, REQUEST_TIMEOUT_MS);
    }
    is_at_work = false;
    return unused;
}

/* The thread must be out of CUDA and CUPTI before they tear themselves down. */
static void stop_listening(void) {
    is_exiting = true;
    for (int waited = 0; is_at_work && waited < EXIT_TIMEOUT_MS; waited++)
        usleep(1000);
    mt_remove_socket();
}

static void forget_in_child(void) {
    is_at_work = false;
    mt_divert_messages(NULL);
    mt_close_descriptor(&listening);
    mt_close_descriptor(&client);
    mt_close_descriptor(&folder);
}

void mt_listen(const char *trace) {
    static atomic_flag has_started = ATOMIC_FLAG_INIT;
    own_trace = trace;
    if (atomic_flag_test_and_set(&has_started) || !mt_start_detached_thread(run))
        return;
    pthread_atfork(NULL, NULL, forget_in_child);
    atexit(stop_listening);
}
