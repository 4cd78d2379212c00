#include "interpose/runtime/message.h"

#include "base/run_folder.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void (*_Atomic diverted_to)(const char *text);

void mt_divert_messages(void (*listener)(const char *text)) {
    diverted_to = listener;
}

static void write_without_signal(const char *text, size_t length) {
    sigset_t fatal, before;
    sigemptyset(&fatal);
    sigaddset(&fatal, SIGPIPE);
    sigaddset(&fatal, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &fatal, &before);
    if (write(STDERR_FILENO, text, length) < 0 && (errno == EPIPE || errno == EFBIG))
        sigtimedwait(&fatal, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void mt_say(const char *format, ...) {
    char line[8192] = "memtrace: ";
    size_t length = sizeof "memtrace: " - 1, room = sizeof line - length - 1;
    va_list arguments;
    va_start(arguments, format);
    size_t wanted = (size_t)vsnprintf(line + length, room, format, arguments);
    va_end(arguments);
    void (*listener)(const char *) = diverted_to;
    if (listener) {
        listener(line + length);
        return;
    }
    length += wanted < room ? wanted : room - 1;
    line[length++] = '\n';
    write_without_signal(line, length);
}

bool mt_is_quiet(void) {
    const char *setting = getenv(MT_QUIET_VARIABLE);
    return setting && strcmp(setting, "1") == 0;
}
