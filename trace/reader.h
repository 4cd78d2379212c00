/* Reads a trace, finished or still being written. It sees the file as it stood when opened or last
 * refreshed, so every pass in between gives the same events. Every id in a record that it returns is defined.
 * Threads may share a reader, each with its own cursor, but not while it is refreshed. */
#pragma once

#include "trace/chunks.h"

typedef struct mt_reader mt_reader;

/* Checks the file and loads its definitions. *reader is NULL unless the status is MT_READ_OK. */
mt_read_status mt_reader_open(const char *path, mt_reader **reader);

/* To save memory, it only counts the definitions of the types whose bits are set. Do not ask for those. */
mt_read_status mt_reader_open_without(const char *path, unsigned left_out, mt_reader **reader);
void mt_reader_close(mt_reader *reader);

/* Takes in what has been written since. A cursor that had reached the end, or an event with an undefined id,
 * then goes on from there. After MT_READ_REPLACED the reader is as it was: open the path again. After any
 * other failure, only close it. */
mt_read_status mt_reader_refresh(mt_reader *reader);

uint64_t mt_reader_lost_events(const mt_reader *reader);

const mt_exit_info *mt_reader_exit_info(const mt_reader *reader);

/* Whether the process ended by exit, and so wrote its trailer. */
bool mt_reader_is_finished(const mt_reader *reader);

/* Ids of a type run from 1 to this. */
uint64_t mt_definition_count(const mt_reader *reader, mt_record_type type);

/* A definition's fields, laid out as in mt_record; all zero for id 0. Valid until the next refresh. */
const void *mt_definition(const mt_reader *reader, mt_record_type type, uint64_t id);

/* "" for id 0. Valid until the reader closes. */
const char *mt_string(const mt_reader *reader, uint64_t id);

/* The last value given to a property, or NULL. */
const char *mt_property(const mt_reader *reader, const char *key);

/* The length of the records in the chunks of events before that one, uncompressed. */
uint64_t mt_reader_event_bytes(const mt_reader *reader, uint32_t end_chunk);

/* False at the end, or on a failure, which the cursor's status tells. */
bool mt_next_event(const mt_reader *reader, mt_cursor *cursor, mt_record *event);
