#include "base/process.h"

#include "base/kernel_text.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STATE_FIELD = 3, PARENT_FIELD, FLAGS_FIELD = 9, START_TIME_FIELD = 22 }; /* as proc(5) counts */
enum { FORKED_WITHOUT_EXEC = 0x40 };                                            /* PF_FORKNOEXEC */
enum { DEEPEST_TREE = 64 };

bool mt_read_process(long pid, mt_process_facts *facts) {
    char file[32], text[1024];
    snprintf(file, sizeof file, "%ld/stat", pid);
    mt_read_text("/proc", file, text, sizeof text);
    *facts = (mt_process_facts){0};

    /* The command name may hold spaces and brackets. */
    const char *space = strrchr(text, ')');
    if (!space || strncmp(++space, " Z", 2) == 0)
        return false;
    for (int field = STATE_FIELD; space && field <= START_TIME_FIELD; field++) {
        if (field == PARENT_FIELD)
            facts->parent = strtol(space, NULL, 10);
        else if (field == FLAGS_FIELD)
            facts->is_forked = strtoull(space, NULL, 10) & FORKED_WITHOUT_EXEC;
        else if (field == START_TIME_FIELD)
            facts->start_time = strtoull(space, NULL, 10);
        space = strchr(space + 1, ' ');
    }
    return true;
}

uint64_t mt_process_start_time(long pid) {
    mt_process_facts facts;
    mt_read_process(pid, &facts);
    return facts.start_time;
}

bool mt_is_at_or_below(long pid, long ancestor) {
    mt_process_facts facts;
    for (int depth = 0; depth < DEEPEST_TREE && pid != ancestor && mt_read_process(pid, &facts); depth++)
        pid = facts.parent;
    return pid == ancestor;
}

char *mt_read_proc(long pid, const char *file, size_t *size) {
    char path[96], part[4096], *text = NULL;
    snprintf(path, sizeof path, "/proc/%ld/%s", pid, file);
    FILE *in = fopen(path, "re");
    if (!in)
        return NULL;
    FILE *out = open_memstream(&text, size);
    for (size_t got; out && (got = fread(part, 1, sizeof part, in)) > 0;)
        fwrite(part, 1, got, out);
    int error = !out || ferror(in) || ferror(out) ? errno : 0;
    fclose(in);
    if (out)
        fclose(out);
    if (!error)
        return text;
    free(text);
    errno = error;
    return NULL;
}

char **mt_first_environment(long pid) {
    size_t size = 0, count = 0;
    char *text = mt_read_proc(pid, "environ", &size);
    for (size_t at = 0; text && at < size; at++)
        count += text[at] == '\0';
    char **list = text ? calloc(1, (count + 1) * sizeof *list + size) : NULL;
    char *variable = list ? memcpy(list + count + 1, text, size) : NULL;
    for (size_t i = 0; list && i < count; i++, variable += strlen(variable) + 1)
        list[i] = variable;
    free(text);
    return list;
}

bool mt_is_shell_name(const char *name) {
    static const char *const shells[] = {"sh",   "bash", "dash", "zsh",  "fish",   "ksh",
                                         "mksh", "ash",  "csh",  "tcsh", "busybox"};
    for (size_t i = 0; i < sizeof shells / sizeof *shells; i++)
        if (strcmp(name, shells[i]) == 0)
            return true;
    return false;
}

bool mt_is_shell(long pid) {
    char link[32] = "/proc/self/exe", program[PATH_MAX] = "";
    if (pid != getpid())
        snprintf(link, sizeof link, "/proc/%ld/exe", pid);
    if (readlink(link, program, sizeof program - 1) < 0 && pid == getpid())
        snprintf(program, sizeof program, "%s", program_invocation_name);
    return mt_is_shell_name(basename(program));
}

uint64_t mt_pid_namespace(void) {
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

void mt_read_boot_id(char id[MT_BOOT_ID_SIZE]) {
    mt_read_text("/proc/sys/kernel/random", "boot_id", id, MT_BOOT_ID_SIZE);
}
