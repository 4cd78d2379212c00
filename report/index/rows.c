#include "report/index/rows.h"

_Static_assert(sizeof(mt_row) == 32, "rows are compared as bytes, so they must have no padding");

/* Where no page repeats, the memory of those that were seen would grow without end. */
enum { MOST_REMEMBERED = 1 << 11 };
enum { MOST_LONG_ROWS = 1 << (32 - MT_LINK_BITS) };

static uint64_t store(mt_rows *rows, const void *bytes, size_t size) {
    uint64_t place = rows->store.count;
    if (size > 0)
        mt_fill_rows(&rows->store.storage,
                     MT_ADD_ROWS(rows->tables, rows->store, (size + sizeof(uint64_t) - 1) / sizeof(uint64_t)),
                     bytes, size);
    return place;
}

static void forget_contents(mt_rows *rows) {
    mt_keys_free(&rows->contents);
    free(rows->places.items);
    rows->places = (__typeof__(rows->places)){0};
}

static uint64_t store_once(mt_rows *rows, const void *bytes, size_t size) {
    if (rows->places.count == MOST_REMEMBERED)
        forget_contents(rows);
    size_t number = mt_key_number(&rows->contents, bytes, size);
    if (number == rows->places.count)
        *MT_APPEND(rows->places) = store(rows, bytes, size);
    return rows->places.items[number];
}

static void move_to_long_rows(mt_rows *rows, mt_live_set *live, const mt_page_entry *page, mt_row *row) {
    bool is_on_host = live->trace->contexts[row->context].device == MT_HOST_DEVICE;
    mt_block *block = mt_find_block(live, MT_HOST_BLOCKS, row->address);
    uint64_t tag = rows->sealed << MT_SLOT_BITS | (uint64_t)(row - rows->open[rows->sealed % 2]->rows);
    if (!is_on_host || !block || block->tag != tag)
        block = mt_find_block(live, MT_TENSORS, row->address);
    block->tag = MT_TAG_OF_LONG_ROW | rows->long_rows.count;
    *MT_ADD_ROW(rows->tables, rows->long_rows) = (mt_long_row){*row, page->start + row->born, MT_NEVER};
    row->is_long_lived = true;
    row->note = rows->long_rows.count - 1 - page->first_long_row;
}

static void seal_oldest(mt_rows *rows, mt_live_set *live) {
    mt_page_entry *page = &rows->pages.items[rows->sealed];
    mt_open_page *open = rows->open[rows->sealed % 2];
    page->first_long_row = rows->long_rows.count;
    for (mt_row *row = open->rows; row < open->rows + page->rows; row++)
        if (row->lifetime == 0)
            move_to_long_rows(rows, live, page, row);
    if (rows->long_rows.count >= MOST_LONG_ROWS)
        live->status = MT_READ_TOO_LARGE;
    page->rows_at = store_once(rows, open->rows, page->rows * sizeof *open->rows);
    page->links_at = store_once(rows, open->links, page->events * sizeof *open->links);
    page->delays_at = store(rows, open->delays, page->events * sizeof *open->delays);
    rows->sealed++;
}

void mt_publish_rows(mt_rows *rows) {
    rows->current.events = (uint32_t)(rows->events - rows->current.start);
    *MT_LAST(rows->pages) = rows->current;
}

void mt_begin_page(mt_rows *rows, mt_live_set *live) {
    if (rows->pages.count > 0)
        mt_publish_rows(rows);
    if (rows->pages.count - rows->sealed == 2)
        seal_oldest(rows, live);
    rows->current_number = rows->pages.count;
    rows->current = (mt_page_entry){rows->events, rows->microseconds, .first_pause = rows->pauses.count};
    *MT_ADD_ROW(rows->tables, rows->pages) = rows->current;
    if (!mt_current_page(rows))
        rows->open[rows->current_number % 2] = mt_checked(malloc(sizeof(mt_open_page)));
}

void mt_close_rows(mt_rows *rows, mt_live_set *live) {
    while (live && rows->sealed < rows->pages.count)
        seal_oldest(rows, live);
    for (size_t i = 0; i < 2; i++) {
        free(rows->open[i]);
        rows->open[i] = NULL;
    }
    forget_contents(rows);
}

mt_page_view mt_view_page(const mt_rows *rows, size_t number) {
    const mt_page_entry *page = &rows->pages.items[number];
    const mt_open_page *open = rows->open[number % 2];
    const uint64_t *stored = rows->store.items;
    if (number < rows->sealed)
        mt_note_use(rows->tables, page->rows * sizeof(mt_row) / 2 + page->events * sizeof(uint32_t));
    return number >= rows->sealed ? (mt_page_view){open->rows, open->links, open->delays}
                                  : (mt_page_view){(const mt_row *)(stored + page->rows_at),
                                                   (const uint32_t *)(stored + page->links_at),
                                                   (const uint16_t *)(stored + page->delays_at)};
}

mt_row_cursor mt_rows_born(const mt_rows *rows, uint64_t from, uint64_t to) {
    return (mt_row_cursor){
        .rows = rows, .from = from, .to = to, .born_from = from, .next_page = mt_page_of(rows, from)};
}

mt_row_cursor mt_rows_between(const mt_rows *rows, uint64_t from, uint64_t to, bool wants_host_alone) {
    mt_row_cursor cursor = mt_rows_born(rows, from, to);
    cursor.born_from = 0;
    cursor.wants_host_alone = wants_host_alone;
    cursor.next_page -= cursor.next_page > 0;
    cursor.long_rows_end = cursor.next_page < rows->sealed
                               ? rows->pages.items[cursor.next_page].first_long_row
                               : rows->long_rows.count;
    return cursor;
}

static const mt_row *first_born_from(const mt_row *low, const mt_row *high, uint64_t born) {
    while (low < high) {
        const mt_row *middle = low + (high - low) / 2;
        if (middle->born < born)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool mt_next_page_of_rows(mt_row_cursor *cursor) {
    const mt_rows *rows = cursor->rows;
    while (cursor->next_page < rows->pages.count && rows->pages.items[cursor->next_page].start < cursor->to) {
        const mt_page_entry *page = cursor->page = &rows->pages.items[cursor->next_page++];
        if (page->rows == 0 || (cursor->wants_host_alone && !page->has_host_rows))
            continue;
        cursor->next = mt_view_page(rows, cursor->next_page - 1).rows;
        cursor->end = cursor->next + page->rows;
        if (cursor->born_from > page->start)
            cursor->next = first_born_from(cursor->next, cursor->end, cursor->born_from - page->start);
        if (cursor->next < cursor->end)
            return true;
    }
    return false;
}
