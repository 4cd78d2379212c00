/* The table of tensors: a row for each, in order of birth, and for each event its time and the row that it
 * bore or freed.
 *
 * Events come in *pages*, which begin where steps do, so that steps that repeat give equal pages and share
 * their storage. Only the last two pages can change. A tensor that outlives the page after its own moves to
 * the table of long-lived ones. So what is live at any moment is in that table, or in two pages. */
#pragma once

#include "base/keys.h"
#include "report/index/table.h"
#include "trace/live.h"

#define MT_NEVER UINT64_MAX

typedef struct {
    uint64_t address;
    uint64_t size : 48;
    uint64_t born : 16; /* from the start of its page */
    uint64_t context : 23, shape : 23;
    uint64_t lifetime : 17; /* in events; 0 while it lives */
    uint64_t is_long_lived : 1;
    uint64_t note : 32;  /* see labels.h. If it is long-lived: its place among those of its page. */
    uint64_t range : 23; /* the name of the user's innermost range at its birth, or 0 */
    uint64_t kind : 3, is_direct : 1;   /* as in mt_block */
    uint64_t is_counted : 1;            /* it is among the device's allocations: not restated, nor in a gap */
    uint64_t is_uploaded : 1;           /* it has received a copy from the host */
    uint64_t is_collected : 1;          /* Python's garbage collector freed it */
    uint64_t died_in_recomputation : 1; /* in the one that made it */
    uint64_t unused : 1;
} mt_row;

typedef struct {
    mt_row row;
    uint64_t born, died;
} mt_long_row;

static inline bool mt_is_mapped_file(const mt_trace *trace, const mt_row *row) {
    return row->kind == MT_HOST_FILE && trace->contexts[row->context].device == MT_HOST_DEVICE;
}

/* What an event did is one of these in its low bits, and above them a row's place in its page or table. */
enum {
    MT_NO_ROW,
    MT_BIRTH,
    MT_DEATH_IN_PAGE,
    MT_DEATH_IN_PAGE_BEFORE,
    MT_DEATH_OF_LONG_LIVED,
    MT_LINK_BITS = 3
};

enum { MT_LONGEST_PAGE = UINT16_MAX, MT_LONG_DELAY = UINT16_MAX };

typedef struct {
    uint64_t start, microseconds; /* the time is that of the event before */
    uint32_t events, rows;
    uint64_t rows_at, links_at, delays_at; /* in the store, once it is sealed */
    uint64_t first_long_row, first_pause;
    bool has_host_rows;
} mt_page_entry;

typedef struct {
    mt_row rows[MT_LONGEST_PAGE];
    uint32_t links[MT_LONGEST_PAGE];
    uint16_t delays[MT_LONGEST_PAGE]; /* microseconds since the event before; or MT_LONG_DELAY, and a pause */
} mt_open_page;

/* Start it with the first set and the rest zeroed. */
typedef struct {
    mt_tables *tables;
    uint64_t events, microseconds;
    mt_page_entry current; /* its entry in the table is brought up to date by mt_publish_rows */
    uint64_t current_number, sealed;
    mt_open_page *open[2]; /* by a page's number, modulo 2 */
    MT_TABLE(mt_page_entry) pages;
    MT_TABLE(uint64_t) store;
    MT_TABLE(mt_long_row) long_rows;
    MT_TABLE(uint64_t) pauses; /* the times of the events that came after a long delay */
    mt_keys contents;
    MT_LIST(uint64_t) places; /* of those in the store */
} mt_rows;

/* Writing. A live block's tag says where its row is. */

enum { MT_SLOT_BITS = 16 };
#define MT_TAG_OF_LONG_ROW (UINT64_C(1) << 63)

void mt_begin_page(mt_rows *rows, mt_live_set *live);
void mt_publish_rows(mt_rows *rows);

/* Seals the open pages too. Nothing can be added afterwards. */
void mt_close_rows(mt_rows *rows, mt_live_set *live);

static inline mt_open_page *mt_current_page(const mt_rows *rows) {
    return rows->open[rows->current_number % 2];
}

/* Once for each event, when all else is done. The page must have room. */
static inline void mt_add_event(mt_rows *rows, uint64_t microseconds, uint32_t link) {
    uint64_t delay = microseconds - rows->microseconds, slot = rows->events++ - rows->current.start;
    if (delay >= MT_LONG_DELAY)
        *MT_ADD_ROW(rows->tables, rows->pauses) = microseconds;
    mt_current_page(rows)->links[slot] = link;
    mt_current_page(rows)->delays[slot] = (uint16_t)mt_smaller(delay, MT_LONG_DELAY);
    rows->microseconds = microseconds;
}

/* These two return the event's link. */
static inline uint32_t mt_add_row(mt_rows *rows, mt_block *block, uint64_t address, uint64_t size,
                                  uint64_t context, uint64_t shape, uint64_t range) {
    uint32_t slot = rows->current.rows++;
    uint64_t born = rows->events - rows->current.start;
    /* Field by field and in place: GCC builds a whole struct of bit-fields on the stack, which stalls. */
    mt_row *row = &mt_current_page(rows)->rows[slot];
    row->address = address;
    row->size = size;
    row->born = born;
    row->context = context;
    row->shape = shape;
    row->lifetime = row->is_long_lived = row->note = 0;
    row->range = range;
    row->kind = row->is_direct = 0;
    row->is_counted = true;
    row->is_uploaded = row->is_collected = row->died_in_recomputation = row->unused = 0;
    block->tag = rows->current_number << MT_SLOT_BITS | slot;
    return slot << MT_LINK_BITS | MT_BIRTH;
}

static inline mt_row *mt_row_of(const mt_rows *rows, uint64_t tag, uint64_t *born) {
    if (tag & MT_TAG_OF_LONG_ROW) {
        mt_long_row *long_row = &rows->long_rows.items[tag & ~MT_TAG_OF_LONG_ROW];
        *born = long_row->born;
        return &long_row->row;
    }
    mt_row *row = &rows->open[(tag >> MT_SLOT_BITS) % 2]->rows[(uint16_t)tag];
    *born = rows->pages.items[tag >> MT_SLOT_BITS].start + row->born;
    return row;
}

static inline uint32_t mt_end_row(mt_rows *rows, uint64_t tag, mt_row *row, uint64_t born) {
    if (tag & MT_TAG_OF_LONG_ROW) {
        ((mt_long_row *)row)->died = rows->events;
        return (uint32_t)tag << MT_LINK_BITS | MT_DEATH_OF_LONG_LIVED;
    }
    row->lifetime = rows->events - born;
    return (uint32_t)(uint16_t)tag << MT_LINK_BITS |
           (born < rows->current.start ? MT_DEATH_IN_PAGE_BEFORE : MT_DEATH_IN_PAGE);
}

/* Reading, once the rows are published. */

typedef struct {
    const mt_row *rows;
    const uint32_t *links;
    const uint16_t *delays;
} mt_page_view;

mt_page_view mt_view_page(const mt_rows *rows, size_t number);

/* The page that holds an event, or else the last. */
static inline size_t mt_page_of(const mt_rows *rows, uint64_t event) {
    return MT_COUNT_BELOW(rows->pages, start, mt_smaller(event, rows->events) + 1) - 1;
}

/* Goes through tensors in order of birth. */
typedef struct {
    const mt_row *row;
    uint64_t born, died; /* MT_NEVER while it lives */

    const mt_rows *rows;
    uint64_t from, to, born_from;
    bool wants_host_alone;
    size_t next_long_row, long_rows_end, next_page;
    const mt_page_entry *page;
    const mt_row *next, *end;
} mt_row_cursor;

/* Those born before `to` that did not die before `from`. With the flag, pages with none on the host are
 * passed over. */
mt_row_cursor mt_rows_between(const mt_rows *rows, uint64_t from, uint64_t to, bool wants_host_alone);

/* Those born at `from` or later, and before `to`. */
mt_row_cursor mt_rows_born(const mt_rows *rows, uint64_t from, uint64_t to);

bool mt_next_page_of_rows(mt_row_cursor *cursor);

static inline bool mt_next_row(mt_row_cursor *cursor) {
    do {
        const mt_long_row *long_row = NULL;
        if (cursor->next_long_row < cursor->long_rows_end) {
            mt_note_use(cursor->rows->tables, sizeof *long_row);
            long_row = &cursor->rows->long_rows.items[cursor->next_long_row++];
        } else if (cursor->next == cursor->end && !mt_next_page_of_rows(cursor)) {
            return false;
        } else if ((cursor->row = cursor->next++)->is_long_lived) {
            long_row = &cursor->rows->long_rows.items[cursor->page->first_long_row + cursor->row->note];
        }
        if (long_row) {
            cursor->row = &long_row->row;
            cursor->born = long_row->born;
            cursor->died = long_row->died;
        } else {
            cursor->born = cursor->page->start + cursor->row->born;
            cursor->died = cursor->row->lifetime ? cursor->born + cursor->row->lifetime : MT_NEVER;
        }
    } while (cursor->died < cursor->from);
    return cursor->born < cursor->to;
}
