/* Storage for the index's tables, which grow with a run. Past a small size a table moves to a nameless
 * temporary file, and only the pages in use are in memory. It stays on the heap if there is nowhere to put
 * it. */
#pragma once

#include "base/list.h"

typedef struct mt_storage {
    void **items;
    size_t capacity; /* in bytes */
    bool is_mapped;
    int file;
    struct mt_storage *next;
} mt_storage;

/* It is read as an MT_LIST is. Start it zeroed, and do not move it. */
#define MT_TABLE(type)                                                                                       \
    struct {                                                                                                 \
        type *items; /* NOLINT(bugprone-macro-parentheses) */                                                \
        size_t count;                                                                                        \
        mt_storage storage;                                                                                  \
    }

/* The tables of one index. Start it zeroed. */
typedef struct {
    mt_storage *first;
    size_t used; /* since they were last shed */
} mt_tables;

/* The first of so many new rows, which are not zeroed. Earlier pointers into the table are then stale. */
#define MT_ADD_ROWS(tables, table, added)                                                                    \
    __extension__({                                                                                          \
        size_t first_ = (table).count, bytes_ = ((table).count += (added)) * sizeof *(table).items;          \
        if (!(table).items || bytes_ > (table).storage.capacity)                                             \
            mt_enlarge_table(tables, &(table).storage, (void **)&(table).items, bytes_);                     \
        &(table).items[first_];                                                                              \
    })
#define MT_ADD_ROW(tables, table) MT_ADD_ROWS(tables, table, 1)

void mt_enlarge_table(mt_tables *tables, mt_storage *storage, void **items, size_t bytes);

/* As memcpy, into rows that have been added. For many bytes it is quicker, since it takes no page faults. */
void mt_fill_rows(const mt_storage *storage, void *rows, const void *bytes, size_t size);

/* Takes the files' pages out of this process's memory. Pointers into them stay good. */
void mt_shed(mt_tables *tables);

/* Call it while reading much of a table, so that memory stays level. */
static inline void mt_note_use(mt_tables *tables, size_t bytes) {
    enum { BYTES_BETWEEN_SHEDS = 2 << 20 };
    if ((tables->used += bytes) > BYTES_BETWEEN_SHEDS)
        mt_shed(tables);
}

/* As MT_EACH, in level memory. */
#define MT_EACH_IN_TABLE(row, tables, table)                                                                 \
    for (__typeof__ (&*(table).items)(row) = (table).items; (row) < (table).items + (table).count;           \
         mt_note_use(tables, sizeof *(row)), (row)++)

/* For tables that will not be used for a while: they then take next to no memory, and no descriptor. */
void mt_park_tables(mt_tables *tables);

uint64_t mt_size_of_tables(const mt_tables *tables);
void mt_tables_free(mt_tables *tables);
