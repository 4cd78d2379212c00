/* Reads a snapshot's pickle, of any protocol, in one pass. It knows only the opcodes that make plain data,
 * and refuses the file at any that names or calls code. */
#pragma once

#include "report/snapshots/snapshot.h"

/* By a file's first two bytes. */
bool mt_begins_like_pickle(const uint8_t head[2]);

/* The error is to follow the file's name. */
mt_error mt_read_pickle(int file, uint64_t size, mt_snapshot *snapshot);
