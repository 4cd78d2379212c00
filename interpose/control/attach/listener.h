/* A thread that sleeps on the control socket, and serves `memtrace attach`. */
#pragma once

/* The first call starts the thread. `trace` is the process's own trace, or NULL; the string must last. */
void mt_listen(const char *trace);
