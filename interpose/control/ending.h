/* Tells a kill from the other endings that write no trailer, and needs no signal handler: it hooks _exit,
 * and the kill() by which a launcher asks a rank to stop. */
#pragma once

/* At load. */
void mt_prepare_ending(void);

/* Names the trace that gets this process's exit info, or NULL for none. The string must last. */
void mt_note_own_trace(const char *path);

/* At exit. If this is the command that memtrace started and no trace will hold its failure, a note does. */
void mt_note_exit(int status);

/* For a failing process: writes the cgroup's count of OOM kills to the traces of dead processes, which
 * could not. */
void mt_record_oom_kills(void);
