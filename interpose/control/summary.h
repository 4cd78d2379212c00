/* The line printed at exit. Thread-safe. */
#pragma once

/* The folder must last. */
void mt_note_run(const char *folder);
void mt_forget_summary(void);

/* The rank is negative for a lone process. */
void mt_note_rank(long rank);

/* Prints nothing if it would repeat itself, or if no run was noted. */
void mt_print_summary(void);
