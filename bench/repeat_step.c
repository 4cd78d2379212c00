/* Makes a long trace of a short one, by repeating a steady step. Usage: repeat_step TRACE NEW_TRACE EVENTS
 * [varied] [format-2] [live=RATE]
 *
 * With `varied`, each repeat has sizes of its own. With `format-2`, a release of that format can read it.
 * Recording 100 million events would take ten minutes, and give the same. Prints how many it wrote.
 * With `live`, it then passes for the rank that RANK names, and writes RATE events a second until it is
 * killed. */
#include "base/clock.h"
#include "base/hash.h"
#include "base/keys.h"
#include "base/process.h"
#include "base/text.h"
#include "trace/copy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

typedef MT_LIST(mt_record) records;

static mt_writer *writer;
static uint64_t written;
static bool is_varied;

static void fail(const char *why) {
    fprintf(stderr, "repeat_step: %s\n", why);
    exit(2);
}

static void copy(const mt_record *from, const mt_record *to, uint64_t delay) {
    for (; from < to; from++, written++) {
        mt_record event = *from;
        event.time += delay;
        if (is_varied && event.type == MT_BLOCK_ALLOC) /* Smaller, so that it still fits its place. */
            event.alloc.size -=
                event.alloc.size / MT_ALLOCATOR_UNIT * (delay % 4093) / 8192 * MT_ALLOCATOR_UNIT;
        if (!mt_writer_append(writer, &event))
            fail("cannot write");
    }
}

static bool ends_update(const mt_reader *reader, const mt_record *event) {
    return event->type == MT_RANGE_END &&
           mt_starts_with(mt_string(reader, event->range.name), MT_RANGE_OPTIMIZER_PREFIX);
}

/* The last run of steps that leaves the same blocks live as it found, which their addresses' sum tells. */
static void find_cycle(const mt_reader *reader, const records *all, size_t *start, size_t *end) {
    mt_keys states = {0};
    MT_LIST(size_t) latest = {0};
    uint64_t state = 0;
    for (size_t i = 0; i < all->count; i++) {
        const mt_record *event = &all->items[i];
        if (event->type == MT_BLOCK_ALLOC || event->type == MT_BLOCK_FREE)
            state ^= XXH3_64bits(&event->alloc.address, sizeof event->alloc.address);
        size_t *seen = ends_update(reader, event) ? MT_ROW(latest, states, state) : NULL;
        if (seen && *seen) {
            *start = *seen;
            *end = i + 1;
        }
        if (seen)
            *seen = i + 1;
    }
    mt_keys_free(&states);
    free(latest.items);
}

static void set_property(uint64_t *strings, const char *key, const char *value) {
    const mt_record records_of_pair[] = {{MT_STRING, .string = {.bytes = key, .length = strlen(key)}},
                                         {MT_STRING, .string = {.bytes = value, .length = strlen(value)}},
                                         {MT_PROPERTY, .property = {*strings + 1, *strings + 2}}};
    copy(records_of_pair, records_of_pair + 3, 0);
    *strings += 2;
}

static _Noreturn void go_on_live(const mt_reader *reader, const mt_record *first, const mt_record *end,
                                 uint64_t delay, uint64_t rate) {
    enum { EVENTS_AT_ONCE = 500 };
    uint64_t strings = mt_definition_count(reader, MT_STRING);
    const char *rank = getenv("RANK");
    set_property(&strings, "rank", rank ? rank : "0");
    set_property(&strings, "pid", mt_format("%d", getpid()));
    set_property(&strings, "process_start", mt_format("%" PRIu64, mt_process_start_time(getpid())));
    printf("%" PRIu64 "\n", written);
    fflush(stdout);
    for (uint64_t began = mt_microseconds(), before = written;;) {
        delay += end[-1].time - first[-1].time;
        for (const mt_record *next = first; next < end; next += EVENTS_AT_ONCE) {
            copy(next, next + mt_smaller(EVENTS_AT_ONCE, (uint64_t)(end - next)), delay);
            usleep((useconds_t)mt_less(began + (written - before) * 1000000 / rate, mt_microseconds()));
        }
    }
}

int main(int argc, char **argv) {
    mt_reader *reader;
    if (argc < 4 || mt_reader_open(argv[1], &reader) != MT_READ_OK)
        fail("usage: repeat_step TRACE NEW_TRACE EVENTS [varied] [format-2] [live=RATE]");
    bool is_old = false;
    uint64_t rate = 0;
    for (int i = 4; i < argc; i++) {
        is_varied |= strcmp(argv[i], "varied") == 0;
        is_old |= strcmp(argv[i], "format-2") == 0;
        rate = mt_starts_with(argv[i], "live=") ? strtoull(strchr(argv[i], '=') + 1, NULL, 10) : rate;
    }
    static mt_cursor cursor;
    static records all;
    for (mt_record event; mt_next_event(reader, &cursor, &event);)
        *MT_APPEND(all) = event;
    mt_cursor_free(&cursor);
    size_t start = 0, end = 0;
    find_cycle(reader, &all, &start, &end);
    if (end == 0)
        fail("no step repeats");
    writer = mt_writer_create(argv[2], MT_WRITE_MAPPED);
    if (writer && is_old) /* With no chunk compressed, the formats differ only in their number. */
        mt_writer_defer_compression(writer, 0);
    if (!writer || !mt_copy_definitions(reader, writer))
        fail("cannot write");

    uint64_t wanted = strtoull(argv[3], NULL, 10), delay = 0;
    copy(all.items, all.items + end, 0);
    while (written < wanted) {
        delay += all.items[end - 1].time - all.items[start - 1].time;
        copy(all.items + start, all.items + end, delay);
    }
    if (rate)
        go_on_live(reader, all.items + start, all.items + end, delay, rate);
    copy(all.items + end, all.items + all.count, delay);
    mt_writer_close(writer);
    if (is_old && pwrite(open(argv[2], O_WRONLY), &(uint32_t){2}, sizeof(uint32_t),
                         offsetof(mt_file_header, version)) < 0)
        fail("cannot write");
    printf("%" PRIu64 "\n", written);
    return 0;
}
