#include "base/memory.h"

#include <stdio.h>

void mt_out_of_memory(void) {
    fputs("memtrace: out of memory while reading the run. Try one rank's file alone, or a larger machine.\n",
          stderr);
    _Exit(2); /* Not exit, since other threads are still at work. */
}
