#include "tests/unit/scratch.h"
#include "trace/reader.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <sys/resource.h>
#include <unistd.h>

TestSuite(trace_file, .fini = remove_scratch);

static mt_record nth_event(uint64_t number) {
    return (mt_record){.type = MT_BLOCK_FREE, .time = number, .free.address = number * number};
}

static mt_writer *write_events(mt_write_mode mode, uint64_t count) {
    mt_writer *writer = mt_writer_create(scratch_path(), mode);
    cr_assert_not_null(writer);
    for (uint64_t number = 0; number < count; number++)
        append(writer, nth_event(number));
    return writer;
}

static mt_reader *open_scratch(void) {
    mt_reader *reader;
    cr_assert_eq(mt_reader_open(scratch_path(), &reader), MT_READ_OK);
    return reader;
}

static uint64_t count_right_events(const mt_reader *reader) {
    mt_cursor cursor = {0};
    uint64_t count = 0;
    for (mt_record event; mt_next_event(reader, &cursor, &event) && event.time == count &&
                          event.free.address == count * count;)
        count++;
    cr_assert_eq(cursor.status, MT_READ_OK);
    mt_cursor_free(&cursor);
    return count;
}

Test(trace_file, never_replaces_a_file) {
    mt_writer_close(write_events(MT_WRITE_MAPPED, 1));
    cr_assert_null(mt_writer_create(scratch_path(), MT_WRITE_MAPPED));
    cr_assert_eq(errno, EEXIST);
}

Test(trace_file, a_cut_is_noticed_wherever_it_is) {
    mt_writer_close(write_events(MT_WRITE_MAPPED, 100));
    for (off_t size = mt_slot_offset(1) - 1; size >= 0; size -= size > 2000 ? 997 : 1) {
        mt_reader *reader;
        cr_assert_eq(truncate(scratch_path(), size), 0);
        cr_assert_eq(mt_reader_open(scratch_path(), &reader), size ? MT_READ_CUT : MT_READ_EMPTY);
    }
}

Test(trace_file, a_size_limit_is_an_error_and_no_signal) {
    struct rlimit before;
    cr_assert_eq(getrlimit(RLIMIT_FSIZE, &before), 0);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){(rlim_t)mt_slot_offset(1) + 100, before.rlim_max}),
                 0);
    mt_writer *writer = write_events(MT_WRITE_MAPPED, 0);
    uint64_t written = 0;
    for (mt_record event = nth_event(0); mt_writer_append(writer, &event);)
        event = nth_event(++written);
    cr_assert_eq(errno, EFBIG);
    mt_writer_count_loss(writer);
    mt_writer_close(writer);

    mt_reader *reader = open_scratch();
    cr_assert_gt(written, 0);
    cr_assert_eq(count_right_events(reader), written);
    cr_assert_eq(mt_reader_lost_events(reader), 1);
    mt_reader_close(reader);
}

Test(trace_file, a_frame_cannot_be_its_own_caller) {
    mt_writer *writer = write_events(MT_WRITE_MAPPED, 0);
    append(writer, (mt_record){.type = MT_PYTHON_FRAME, .python_frame.caller = 1});
    mt_writer_close(writer);
    mt_reader *reader;
    cr_assert_eq(mt_reader_open(scratch_path(), &reader), MT_READ_DAMAGED);
}

static mt_read_status status_after_reading(void) {
    mt_reader *reader = open_scratch();
    mt_cursor cursor = {0};
    cr_assert_not(mt_next_event(reader, &cursor, &(mt_record){0}));
    mt_reader_close(reader);
    return cursor.status;
}

Test(trace_file, an_undefined_id_ends_a_running_trace_and_damages_a_finished_one) {
    mt_writer *writer = write_events(MT_WRITE_MAPPED, 0);
    append(writer, (mt_record){.type = MT_BLOCK_ALLOC, .alloc = {512, 512, .context = 1}});
    cr_assert_eq(status_after_reading(), MT_READ_OK);
    append(writer, (mt_record){.type = MT_END});
    cr_assert_eq(status_after_reading(), MT_READ_DAMAGED);
    mt_writer_close(writer);
}

Test(trace_file, an_event_is_tried_again_once_its_id_is_defined) {
    mt_writer *writer = write_events(MT_WRITE_MAPPED, 0);
    append(writer, (mt_record){MT_BLOCK_ALLOC, 7, .alloc = {512, 512, .context = 1}});
    mt_reader *reader = open_scratch();
    mt_cursor cursor = {0};
    mt_record event;
    cr_assert_not(mt_next_event(reader, &cursor, &event));
    append(writer, (mt_record){.type = MT_CONTEXT});
    cr_assert_not(mt_next_event(reader, &cursor, &event));
    cr_assert_eq(mt_reader_refresh(reader), MT_READ_OK);
    cr_assert(mt_next_event(reader, &cursor, &event) && event.time == 7 && event.alloc.address == 512);
    mt_reader_close(reader);
    mt_writer_close(writer);
}
