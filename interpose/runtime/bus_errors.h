/* Keeps a fault in the trace's mapping from killing the job.
 *
 * A store to a mapped file raises SIGBUS if someone has emptied the file, or its disk or server has failed,
 * and no check beforehand can rule that out. So we handle the signal, pass on every one that is not ours just
 * as the job asked, and show the job only its own action (signal_hooks.c). */
#pragma once

#include "interpose/arch/abi.h"
#include "trace/writer.h"

#include <signal.h>

typedef int mt_sigaction(int number, const struct sigaction *action, struct sigaction *old);

/* libc's own sigaction. signal_hooks.c sets this, since the name `sigaction` then leads to its hook. */
extern mt_sigaction *mt_real_sigaction;

/* Call before writing to a mapping. Only the first call counts. */
void mt_catch_bus_errors(void);

/* What the job's sigaction(SIGBUS) does. */
int mt_change_bus_action(const struct sigaction *action, struct sigaction *old);

/* Call when the job has changed the calling thread's signal mask. */
void mt_forget_signal_mask(void);

/* Around every use of a writer that may touch its mappings. They keep errno, and do not nest. */
void mt_begin_writing(mt_writer *writer);
void mt_end_writing(void);
