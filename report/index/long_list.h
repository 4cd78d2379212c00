/* For lists that grow with a run's steps. Past a small size they move to a temporary file, and only the
 * pages in use are in memory. They are MT_LISTs in all else, but belong to the thread that made them. */
#pragma once

#include "base/keys.h"
#include "base/text.h"

#define MT_APPEND_LONG(list)                                                                                 \
    ((list).items = mt_grow_long((list).items, (list).count, sizeof *(list).items),                          \
     &(list).items[(list).count++])

void *mt_grow_long(void *items, size_t count, size_t size);
void mt_free_long(void *items);

/* Gives back the pages of this thread's lists. Pointers into them stay good. */
void mt_shed_long_lists(void);

enum { MT_ROWS_BETWEEN_SHEDS = 4096 };

/* For each turn of a loop over a whole list. */
static inline void mt_shed_now_and_then(size_t row) {
    if (row % MT_ROWS_BETWEEN_SHEDS == 0)
        mt_shed_long_lists();
}
