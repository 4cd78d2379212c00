/* Whenever a trace is read, copied or left by a kill, it gives the events that were written, in order. */
#include "base/list.h"
#include "tests/unit/scratch.h"
#include "trace/compression.h"
#include "trace/disk.h"
#include "trace/handover.h"
#include "trace/reader.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(compression, .fini = remove_scratch);

/* Events are long, so that few fill a chunk. Each names the latest string, so definitions grow too. */
static const uint64_t IN_CHUNK = 2000, EVENTS_FOR_STRING = 100;

static mt_writer *writer;
static _Atomic uint64_t written;

static mt_record nth_event(uint64_t number) {
    return (mt_record){MT_RANGE_BEGIN, number * 3,
                       .field = {number / EVENTS_FOR_STRING + 1, number * 0x9e3779b97f4a7c15, ~(number % 7)}};
}

static void begin(mt_write_mode mode, bool defers) {
    unlink(scratch_path());
    written = 0;
    writer = mt_writer_create(scratch_path(), mode);
    cr_assert_not_null(writer);
    if (defers)
        mt_writer_defer_compression(writer, UINT64_MAX);
}

static void write_more(uint64_t count) {
    static const char name[300] = "range";
    for (; count > 0; count--, written++) {
        if (written % EVENTS_FOR_STRING == 0)
            append(writer, (mt_record){MT_STRING, .string = {name, sizeof name}});
        append(writer, nth_event(written));
    }
}

static void compress_some(uint64_t most) {
    while (most-- > 0 && mt_writer_compress(writer))
        continue;
}

static void finish(void) {
    append(writer, (mt_record){.type = MT_END});
    mt_writer_close(writer);
}

typedef struct {
    mt_cursor cursor;
    uint64_t count;
} pass;

static void read_more(const mt_reader *reader, pass *reading, uint64_t most) {
    for (mt_record event;
         most-- > 0 && mt_next_event(reader, &reading->cursor, &event) && event.type != MT_END;) {
        const mt_record wanted = nth_event(reading->count++);
        if (event.time != wanted.time || memcmp(event.field, wanted.field, 3 * sizeof *event.field) != 0)
            cr_assert_fail("event %lu is wrong", reading->count - 1);
    }
}

static mt_read_status read_all(const mt_reader *reader, uint64_t *count) {
    pass reading = {0};
    read_more(reader, &reading, UINT64_MAX);
    mt_cursor_free(&reading.cursor);
    *count = reading.count;
    return reading.cursor.status;
}

static uint64_t count_events(const mt_reader *reader) {
    uint64_t count;
    cr_assert_eq(read_all(reader, &count), MT_READ_OK);
    return count;
}

static uint64_t count_events_in(const char *path) {
    mt_reader *reader = open_trace(path);
    uint64_t count = count_events(reader);
    mt_reader_close(reader);
    return count;
}

static void follow_in_turns(mt_write_mode mode) {
    begin(mode, true);
    mt_reader *reader = open_trace(scratch_path());
    pass follower = {0};
    uint64_t seen = 0;
    while (mt_writer_open_chunk(writer) < 2 * MT_PIECES_IN_FRAME + 8) {
        write_more(next_random() % (next_random() % 4 ? 40 : 2 * IN_CHUNK));
        compress_some(next_random() % 8 ? 0 : next_random() % 8);
        /* For long stretches there is no refresh, so slots that the reader knows are reused. */
        if (next_random() % 3 == 0 && mt_writer_open_chunk(writer) % 32 < 16) {
            cr_assert(mt_writer_flush(writer));
            cr_assert_eq(mt_reader_refresh(reader), MT_READ_OK);
            seen = written;
        }
        bool reads_all = next_random() % 2;
        read_more(reader, &follower, reads_all ? UINT64_MAX : next_random() % IN_CHUNK);
        cr_assert(reads_all ? follower.count == seen : follower.count <= seen);
        if (next_random() % 64 == 0)
            cr_assert_eq(count_events(reader), seen);
    }
    cr_assert_not(mt_reader_is_finished(reader));
    cr_assert_lt(mt_writer_size(writer), (uint64_t)mt_slot_offset(mt_writer_open_chunk(writer)));
    finish();
    cr_assert_eq(mt_reader_refresh(reader), MT_READ_OK);
    read_more(reader, &follower, UINT64_MAX);
    cr_assert(follower.count == written && mt_reader_is_finished(reader));
    mt_cursor_free(&follower.cursor);
    mt_reader_close(reader);
}

Test(compression, a_reader_follows_a_mapped_trace) {
    follow_in_turns(MT_WRITE_MAPPED);
}

Test(compression, a_reader_follows_a_buffered_trace) {
    follow_in_turns(MT_WRITE_BUFFERED);
}

static atomic_bool is_written;

static void *keep_writing(void *unused) {
    write_more(300 * IN_CHUNK);
    is_written = true;
    return unused;
}

static void *keep_compressing(void *unused) {
    while (!is_written)
        if (!mt_writer_compress(writer))
            sched_yield();
    return unused;
}

Test(compression, a_refresh_misses_nothing_while_slots_are_reused) {
    begin(MT_WRITE_MAPPED, true);
    mt_reader *reader = open_trace(scratch_path());
    pthread_t threads[2];
    pthread_create(&threads[0], NULL, keep_writing, NULL);
    pthread_create(&threads[1], NULL, keep_compressing, NULL);
    pass follower = {0};
    for (bool is_last = false; !is_last;) {
        is_last = is_written;
        uint64_t before = written;
        cr_assert_eq(mt_reader_refresh(reader), MT_READ_OK);
        read_more(reader, &follower, UINT64_MAX);
        if (follower.cursor.status != MT_READ_OK || follower.count < before)
            cr_assert_fail("status %d, %lu events of %lu", follower.cursor.status, follower.count, before);
    }
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    mt_cursor_free(&follower.cursor);
    mt_reader_close(reader);
    finish();
}

/* A stopped process leaves the file as a killed one would. Between system calls it only appends. */
Test(compression, a_kill_at_any_system_call_loses_nothing) {
    if (ptrace(PTRACE_CONT, getpid(), NULL, NULL) != 0 && errno == ENOSYS)
        cr_skip_test("qemu-user has no ptrace");
    _Atomic uint64_t *finished = mmap(NULL, 8, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const char *path = scratch_path();
    pid_t child = fork();
    if (child == 0) {
        begin(MT_WRITE_MAPPED, false);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0 || raise(SIGSTOP) != 0)
            _exit(1);
        for (; written < 10 * IN_CHUNK; *finished = written)
            write_more(1);
        _exit(0);
    }
    int status, stops = 0;
    for (; waitpid(child, &status, 0) == child && WIFSTOPPED(status); stops++) {
        if (stops % 2 == 0) /* Each call stops it twice. */
            cr_assert_eq(count_events_in(path), *finished);
        ptrace(PTRACE_SYSCALL, child, NULL, NULL);
    }
    cr_assert(status == 0 && stops > 200);
    cr_assert_eq(count_events_in(path), 10 * IN_CHUNK);
}

Test(compression, a_slow_copy_of_a_running_trace_is_a_beginning_of_it) {
    enum { PART = MT_CHUNK_SIZE / 8 };
    for (int round = 0; round < 16; round++) {
        begin(MT_WRITE_MAPPED, true);
        write_more(next_random() % (6 * IN_CHUNK));
        compress_some(6);
        write_more(IN_CHUNK);
        uint64_t compressed = mt_less(written, 3 * IN_CHUNK);
        int from = open(scratch_path(), O_RDONLY), to = creat(other_scratch_path(), 0600);
        char part[PART];
        for (int64_t at = 0, end = (int64_t)mt_writer_size(writer); at < end; at += PART) {
            cr_assert(mt_read_at(from, part, PART, at) && mt_write_at(to, part, PART, at));
            write_more(next_random() % 8 ? 0 : next_random() % (2 * IN_CHUNK));
            compress_some(round % 2);
        }
        close(from);
        close(to);
        cr_assert_geq(count_events_in(other_scratch_path()), compressed);
        finish();
    }
}

/* As in a copy that took one slot while its chunk was open, and the others later. */
Test(compression, an_open_chunk_ends_a_running_trace_and_damages_a_finished_one) {
    begin(MT_WRITE_MAPPED, true);
    write_more(IN_CHUNK / 2);
    int file = open(scratch_path(), O_RDWR);
    mt_chunk_header early;
    cr_assert(mt_read_at(file, &early, sizeof early, mt_slot_offset(1)));
    write_more(2 * IN_CHUNK);
    cr_assert(mt_write_at(file, &early, sizeof early, mt_slot_offset(1)));
    close(file);
    cr_assert_eq(count_events_in(scratch_path()), IN_CHUNK / 2);
    finish();
    cr_assert_eq(mt_reader_open(scratch_path(), &(mt_reader *){NULL}), MT_READ_DAMAGED);
}

static void hand_over_with_chunks_waiting(mt_write_mode mode) {
    begin(mode, true);
    for (int round = 0; round < 4; round++) {
        mt_reader *before = open_trace(scratch_path());
        mt_writer_close(mt_writer_create(other_scratch_path(), MT_WRITE_BUFFERED));
        mt_handover handover = {other_scratch_path(), .first_kept_chunk = 0};
        write_more(next_random() % (4 * IN_CHUNK));
        cr_assert(mt_prepare_handover(writer, &handover));
        write_more(3 * IN_CHUNK);
        compress_some(next_random() % 8);
        write_more(IN_CHUNK);
        cr_assert(mt_hand_over(writer, &handover));
        cr_assert_eq(mt_reader_refresh(before), MT_READ_REPLACED);
        cr_assert_eq(count_events_in(scratch_path()), written);
        mt_reader_close(before);
    }
    write_more(IN_CHUNK);
    cr_assert(mt_writer_flush(writer) && mt_writer_compress(writer));
    finish();
    cr_assert_eq(count_events_in(scratch_path()), written);
}

Test(compression, a_handover_keeps_chunks_at_every_stage) {
    hand_over_with_chunks_waiting(MT_WRITE_MAPPED);
    hand_over_with_chunks_waiting(MT_WRITE_BUFFERED);
}

Test(compression, with_no_room_for_pieces_chunks_stay_as_they_are) {
    begin(MT_WRITE_MAPPED, true);
    write_more(12 * IN_CHUNK);
    uint64_t most = mt_writer_size(writer) + MT_CHUNK_SIZE;
    mt_writer_defer_compression(writer, most);
    compress_some(12);
    cr_assert_eq(mt_writer_size(writer), most);
    write_more(12 * IN_CHUNK);
    cr_assert_not(mt_writer_can_compress(writer));
    finish();
    cr_assert_eq(count_events_in(scratch_path()), written);
}

Test(compression, the_length_of_events_is_known_without_reading_them) {
    begin(MT_WRITE_MAPPED, true);
    write_more(8 * IN_CHUNK);
    compress_some(3);
    finish();
    mt_reader *reader = open_trace(scratch_path());
    mt_cursor cursor = {0};
    uint64_t length = 0;
    for (mt_record event; mt_next_event(reader, &cursor, &event);)
        if (cursor.position == cursor.used)
            cr_assert_eq(mt_reader_event_bytes(reader, cursor.next_chunk), length += cursor.used);
    cr_assert_gt(cursor.next_chunk, 4);
    cr_assert_eq(truncate(scratch_path(), 0), 0);
    cr_assert_eq(mt_reader_refresh(reader), MT_READ_REPLACED);
    mt_cursor_free(&cursor);
    mt_reader_close(reader);
}

Test(compression, a_changed_byte_in_a_piece_is_damage_or_changes_nothing) {
    begin(MT_WRITE_MAPPED, false);
    write_more(3 * IN_CHUNK);
    finish();
    const int64_t pieces = mt_chunk_bytes_offset(2); /* after the definitions and the events */
    int file = open(scratch_path(), O_RDWR), damaged = 0;
    for (int round = 0; round < 400; round++) {
        int64_t at = pieces + (round < 32 ? round : (int64_t)(next_random() % (MT_CHUNK_SIZE / 2)));
        uint8_t byte;
        cr_assert(mt_read_at(file, &byte, 1, at) &&
                  mt_write_at(file, &(uint8_t){byte ^ (1 + next_random() % 255)}, 1, at));
        mt_reader *reader = open_trace(scratch_path());
        uint64_t count;
        mt_read_status status = read_all(reader, &count);
        cr_assert(status == MT_READ_DAMAGED || (status == MT_READ_OK && count == written));
        damaged += status == MT_READ_DAMAGED;
        mt_reader_close(reader);
        cr_assert(mt_write_at(file, &byte, 1, at));
    }
    cr_assert_gt(damaged, 300);
    close(file);
}

/* Zeros compress to nearly nothing. A piece that leaves out their time bytes would expand without bound. */
Test(compression, a_piece_cannot_expand_without_bound) {
    static mt_piece bomb;
    static uint8_t records[MT_CHUNK_SIZE];
    mt_compressor *compressor = mt_compressor_create();
    mt_decompressor *decompressor = mt_decompressor_create();
    const mt_piece *honest = mt_compress(compressor, 0, MT_CHUNK_ROOM);
    cr_assert(mt_decompress(decompressor, honest, records));
    bomb.header = honest->header;
    bomb.header.records = 0;
    memcpy(bomb.bytes, honest->bytes + honest->header.records, honest->header.zstd_size);
    cr_assert_not(mt_decompress(decompressor, &bomb, records));

    enum { WINDOW_DESCRIPTOR = 5, WINDOW_OF_2_MIB = (21 - 10) << 3 }; /* RFC 8878, 3.1.1.1.2 */
    bomb = *honest;
    bomb.bytes[bomb.header.records + WINDOW_DESCRIPTOR] = WINDOW_OF_2_MIB;
    cr_assert_not(mt_decompress(decompressor, &bomb, records));
    mt_compressor_free(compressor);
    mt_decompressor_free(decompressor);
}
