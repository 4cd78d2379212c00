/* Keeps a trace under MEMTRACE_MAX_SIZE, by abridging it whenever it nears that. The recorder's lock
 * serialises calls. */
#pragma once

#include "trace/writer.h"

#define MT_DRAFT_SUFFIX ".abridged"

/* Reads the variable, and warns once if it is wrong. */
uint64_t mt_read_cap(void);

/* For a new trace. */
void mt_begin_cap(mt_writer *writer, const char *path);

/* Call before each record. False with errno set if there is no room: EOVERFLOW if the cap is the cause. */
bool mt_make_room(mt_writer *writer);

/* How much of the trace definitions may take, since they cannot be abridged. */
uint64_t mt_room_for_definitions(void);

/* Before the writer is closed. Gives up any work under way. */
void mt_end_cap(void);

/* For a process that is ending with no exit handlers. Needs no lock, and a signal handler may call it. */
void mt_discard_draft(void);

/* In a forked child. */
void mt_abandon_cap(void);
