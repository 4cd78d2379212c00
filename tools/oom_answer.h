/* The answer that a job prints when it dies of an OOM; see base/oom_answer.h. */
#pragma once

/* For the process that started this one. It prints on standard error, or not at all. */
void mt_answer_oom_in(const char *folder);
