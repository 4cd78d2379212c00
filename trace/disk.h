/* File operations for code inside the job. No descriptor is held between them, since the job may close or
 * reuse it, and none raises a signal. All are false with errno set on failure. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With a number after it, the path of a file that has no name. */
#define MT_OWN_DESCRIPTORS "/proc/self/fd/"

/* Opens the file for the work, which is done again if the job closes the descriptor meanwhile. */
bool mt_with_file(const char *path, int flags, bool (*work)(int file, void *data), void *data);

bool mt_read_at(int file, void *bytes, size_t size, int64_t offset);
bool mt_write_at(int file, const void *bytes, size_t size, int64_t offset);

/* Room on disk for the header or a slot, so that a full disk is an error here and not later. */
bool mt_reserve(int file, int64_t offset);

/* A shared mapping of the header or a slot, which a forked child does not get. NULL on failure. */
uint8_t *mt_map_part(int file, int64_t offset);

/* Fails with ESTALE unless the file is still a trace of that many slots: someone may have emptied it, or put
 * another in its place. */
bool mt_is_trace_of(int file, uint32_t slots);

/* Memory that is not malloc's, since a trace may be closed from a signal handler. With a place, it replaces
 * what was mapped there. NULL on failure. */
void *mt_map_zeros(void *place, size_t size);
