/* What /proc says of a process. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct {
    long parent;
    bool is_forked;      /* and has not called exec, so it may share its parent's pages */
    uint64_t start_time; /* in clock ticks since boot: it tells a running job from one whose pid was reused */
} mt_process_facts;

/* False if it is gone or a zombie. */
bool mt_read_process(long pid, mt_process_facts *facts);

/* 0 if it is gone or a zombie. */
uint64_t mt_process_start_time(long pid);

/* Whether `pid` is `ancestor` or one of its descendants. Safe in a signal handler. */
bool mt_is_at_or_below(long pid, long ancestor);

/* A whole file under /proc/PID, followed by a zero. Free it. NULL with errno set on failure. */
char *mt_read_proc(long pid, const char *file, size_t *size);

/* The environment that it was started with, as a list like `environ`, in one block to free. NULL if it cannot
 * be read. */
char **mt_first_environment(long pid);

bool mt_is_shell(long pid);

bool mt_is_shell_name(const char *name);

/* Identifies this process's pid namespace, since pids can be compared only within one. */
uint64_t mt_pid_namespace(void);

/* Names this start of the kernel, which containers share. Empty if unknown. */
enum { MT_BOOT_ID_SIZE = 37 };
void mt_read_boot_id(char id[MT_BOOT_ID_SIZE]);
