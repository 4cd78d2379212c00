/* Tells a kill from the other ways to end with no trailer, with no signal handler: _exit is hooked, and so is
 * the launcher's call that asks a rank to stop. */
#pragma once

/* At load. */
void mt_prepare_ending(void);

/* The path must last. NULL for none. */
void mt_note_own_trace(const char *path);

/* At exit. If this is the command that memtrace started and no trace will hold its failure, a note does. */
void mt_note_exit(int status);

/* For a process that is failing, perhaps because the kernel has killed another, which could not say so. */
void mt_witness_kills(void);
