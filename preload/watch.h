/* Tells the user when a launch line starts the job without memtrace's libraries, by replacing or clearing
 * LD_PRELOAD. The program is started as it was asked for, all the same.
 *
 * These run between vfork and exec, so they take no lock and allocate nothing. They keep errno. */
#pragma once

/* The program is a path, or a name to look for on the PATH. */
void mt_watch_program(const char *program, char *const *arguments, char *const *environment);

/* Checks a line for system(), which runs it with this process's environment. */
void mt_watch_shell_line(const char *line);
