/* How the library and the command agree on who prints the answer under a job's OOM.
 *
 * At its first OOM, a process names in its trace the process that is to answer: itself, or a launcher that
 * will print a traceback after its own. When that process exits with an error, it runs the command. */
#pragma once

/* The command's first argument. The run's folder follows. It is not for users. */
#define MT_OOM_ANSWER_SWITCH "--answer-oom"

/* A property of the trace: the pid of the process that answers, or 0 if the script dealt with the OOM. */
#define MT_OOM_ANSWERED_BY "oom_answered_by"

/* The job waits for the answer, and so it is given up after this long. */
enum { MT_OOM_ANSWER_SECONDS = 5 };
