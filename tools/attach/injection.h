/* Loads a library into a running process, through one thread that ptrace stops for a moment. */
#pragma once

#include "base/text.h"

#include <sys/types.h>

/* Returns once the thread has been sent on its way, before the library is loaded. */
mt_error mt_inject(pid_t pid, const char *library);

/* For when /proc or ptrace has refused us. */
mt_error mt_denial(pid_t pid);
