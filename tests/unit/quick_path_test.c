#include "interpose/runtime/quick_clock.h"
#include "tests/unit/scratch.h"

#include <criterion/criterion.h>

TestSuite(quick_path, .fini = remove_scratch);

static mt_record random_block(uint64_t time) {
    uint64_t address = next_random() >> (17 + next_random() % 40);
    if (next_random() % 2)
        return (mt_record){MT_BLOCK_FREE, time, .free.address = address};
    return (mt_record){
        MT_BLOCK_ALLOC, time,
        .alloc = {address, 1 + (next_random() >> (17 + next_random() % 40)), 1, .shape = next_random() % 2}};
}

Test(quick_path, blocks_read_back_as_if_they_had_been_appended_the_slow_way) {
    enum { BLOCKS = 30000 };
    static mt_record written[BLOCKS];
    mt_writer *writer = mt_writer_create(scratch_path(), MT_WRITE_MAPPED);
    append(writer, (mt_record){.type = MT_CONTEXT});
    append(writer, (mt_record){.type = MT_SHAPE});
    size_t refused = 0;
    for (size_t i = 0; i < BLOCKS; i++) {
        const mt_record *block = &written[i];
        written[i] = random_block(i * 300);
        if (!mt_writer_append_block(writer, block->time, block->alloc.address, block->alloc.size,
                                    (uint32_t)block->alloc.context, (uint32_t)block->alloc.shape)) {
            append(writer, *block);
            refused++;
        }
    }
    cr_assert_eq(refused, mt_writer_open_chunk(writer) + 1);
    mt_writer_close(writer);

    mt_reader *reader = open_trace(scratch_path());
    mt_cursor cursor = {0};
    for (const mt_record *block = written; block < written + BLOCKS; block++) {
        mt_record read = {0};
        cr_assert(mt_next_event(reader, &cursor, &read));
        cr_assert(read.type == block->type && read.time == block->time);
        cr_assert_arr_eq(read.field, block->field, 4 * sizeof *read.field);
    }
    mt_cursor_free(&cursor);
    mt_reader_close(reader);
}

Test(quick_path, its_clock_is_never_further_ahead_than_its_period_and_is_mostly_right) {
    mt_quick_clock clock = {0};
    bool is_ahead = false;
    uint64_t readings = 0, right = 0;
    for (uint64_t before, end = mt_microseconds() + 30000;
         (before = mt_microseconds()) < end || readings < 100000; readings++) {
        uint64_t quick = mt_read_quick_clock(&clock), after = mt_microseconds();
        is_ahead |= quick > after + MT_CLOCK_PERIOD;
        right += quick + 50 >= before && quick <= after + 50;
    }
    cr_assert_not(is_ahead);
    cr_assert_gt(right, readings / 2);
}
