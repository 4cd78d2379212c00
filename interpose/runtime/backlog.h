/* Events that came while another thread was writing. That thread writes them too, so that none waits.
 * They come out in the order in which they went in. */
#pragma once

#include "trace/records.h"

/* From any thread. False if it is full. */
bool mt_backlog_add(const mt_record *event);

bool mt_backlog_is_empty(void);

/* Whether the oldest event can be taken: the thread that adds it may still be copying it. */
bool mt_backlog_is_ready(void);

/* For one thread at a time. */
bool mt_backlog_take(mt_record *event);
