#include "base/command.h"

#include "base/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COMMAND_VARIABLE "MEMTRACE_COMMAND"

void mt_announce_command(void) {
    char text[48];
    snprintf(text, sizeof text, "%ld-%" PRIu64, (long)getpid(), mt_process_start_time(getpid()));
    setenv(COMMAND_VARIABLE, text, 1);
}

mt_command mt_announced_command(void) {
    const char *text = getenv(COMMAND_VARIABLE);
    char *rest = NULL;
    long pid = text ? strtol(text, &rest, 10) : 0;
    return pid > 0 && *rest == '-' ? (mt_command){pid, strtoull(rest + 1, NULL, 10)} : (mt_command){0};
}

bool mt_is_command_alive(mt_command command) {
    mt_process_facts facts;
    return command.pid && mt_read_process(command.pid, &facts) && facts.start_time == command.start_time;
}
