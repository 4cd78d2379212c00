/* A running job replaces its trace when it abridges it. Passes that open it again must read the same file. */
#pragma once

/* From now on, the path means the file that it is now. Thread-safe. */
void mt_pin_trace(const char *path);

/* A new descriptor, or -1 with errno set. */
int mt_open_pinned(const char *path);
