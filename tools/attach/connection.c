#include "tools/attach/connection.h"

#include "base/process.h"
#include "report/render/terminal.h"
#include "tools/attach/process.h"

#include <glob.h>
#include <inttypes.h>
#include <sys/socket.h>
#include <unistd.h>

enum { TIMEOUT_MS = 3000 };

/* Checks the peer's pid, since anyone can leave a socket with the right name. */
static int connect_if_genuine(const char *path, pid_t pid) {
    int connection = mt_control_connect(path);
    struct ucred peer;
    if (connection < 0 ||
        (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
         peer.pid == pid))
        return connection;
    close(connection);
    return -1;
}

static int connect_under(const char *root, const char *name, pid_t pid) {
    int connection = -1;
    glob_t matches;
    if (glob(mt_format("%s/" MT_CONTROL_FOLDER "*/%s", root, name), 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc && connection < 0; i++)
            connection = connect_if_genuine(matches.gl_pathv[i], pid);
    globfree(&matches);
    return connection;
}

/* In a container or a Slurm job, a process has its own /tmp, and perhaps its own pid. */
int mt_connect_to(pid_t pid) {
    static const char *const roots[] = {MT_CONTROL_ROOTS};
    const char *numbers = mt_status_of(pid, "NSpid"), *last = strrchr(numbers, '\t');
    const char *name =
        mt_format("%s-%" PRIu64, last ? last + 1 : mt_format("%d", pid), mt_process_start_time(pid));
    int connection = -1;
    for (size_t i = 0; i < sizeof roots / sizeof *roots && connection < 0; i++) {
        connection = connect_under(mt_format("/proc/%d/root%s", pid, roots[i]), name, pid);
        if (connection < 0)
            connection = connect_under(roots[i], name, pid);
    }
    return connection;
}

bool mt_await_answer(int connection, int milliseconds, mt_control_message *answer) {
    for (int folder; mt_control_receive(connection, milliseconds, answer, &folder);) {
        if (folder >= 0)
            close(folder);
        if (answer->kind != MT_CONTROL_NOTICE)
            return true;
        fprintf(stderr, "memtrace: %s\n", mt_printable(answer->text));
    }
    return false;
}

bool mt_ask(pid_t pid, mt_control_message *answer) {
    int connection = mt_connect_to(pid);
    if (connection < 0)
        return false;
    bool has_answer = mt_control_send(connection, MT_CONTROL_ASK, 0, "", -1) &&
                      mt_await_answer(connection, TIMEOUT_MS, answer);
    close(connection);
    return has_answer;
}
