/* Whether this thread is inside a run of Python's garbage collector, which our entry in gc.callbacks
 * says. That entry is a C function, so no bytecode runs for it. */
#pragma once

#include "interpose/core/abi.h"

#include <stdbool.h>

extern MT_THREAD_LOCAL bool mt_is_collecting;
