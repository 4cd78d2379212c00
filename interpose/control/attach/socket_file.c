#include "interpose/control/attach/socket_file.h"

#include "base/control.h"
#include "base/process.h"
#include "base/run_folder.h"
#include "base/scope.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct sockaddr_un address = {.sun_family = AF_UNIX};
static _Atomic pid_t made_in;
static _Atomic bool is_removed;

/* Removes the sockets of killed processes. A pid in another container only looks dead, so each is tried
 * first. */
static void sweep(const char *folder) {
    DIR *listing = opendir(folder);
    for (const struct dirent *file; listing && (file = readdir(listing));) {
        char *dash, path[PATH_MAX];
        long pid = strtol(file->d_name, &dash, 10);
        if (file->d_type != DT_SOCK || *dash != '-' ||
            mt_process_start_time(pid) == strtoull(dash + 1, NULL, 10))
            continue;
        snprintf(path, sizeof path, "%s/%s", folder, file->d_name);
        int connection = mt_control_connect(path);
        if (connection >= 0)
            close(connection);
        else if (errno == ECONNREFUSED)
            unlink(path);
    }
    if (listing)
        closedir(listing);
}

static bool listen_under(const char *root, mt_descriptor *listening) {
    char folder[64];
    snprintf(folder, sizeof folder, "%s/" MT_CONTROL_FOLDER "%u", root, geteuid());
    if (!mt_make_private_folder(folder))
        return false;
    sweep(folder);
    snprintf(address.sun_path, sizeof address.sun_path, "%s/%d-%" PRIu64, folder, getpid(),
             mt_process_start_time(getpid()));
    unlink(address.sun_path); /* This process may have made one earlier, or before an exec. */
    *listening = mt_keep_descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    int number = mt_descriptor_number(listening);
    /* The file takes its mode from the socket's. */
    if (number >= 0 && fchmod(number, S_IRUSR | S_IWUSR) == 0 &&
        bind(number, (struct sockaddr *)&address, sizeof address) == 0 && listen(number, SOMAXCONN) == 0)
        return true;
    mt_close_descriptor(listening);
    return false;
}

bool mt_ensure_socket(mt_descriptor *listening) {
    static const char *const roots[] = {MT_CONTROL_ROOTS};
    made_in = getpid();
    MT_LOCK(&lock);
    bool is_there =
        !is_removed && mt_descriptor_number(listening) >= 0 && access(address.sun_path, F_OK) == 0;
    if (!is_there)
        mt_close_descriptor(listening);
    for (size_t i = 0; !is_there && !is_removed && i < sizeof roots / sizeof *roots; i++)
        is_there = listen_under(roots[i], listening);
    return is_there;
}

void mt_remove_socket(void) {
    is_removed = true;
    if (made_in != getpid())
        return;
    MT_LOCK(&lock);
    unlink(address.sun_path);
}
