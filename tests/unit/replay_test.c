#include "report/index/replay.h"
#include "tests/unit/scratch.h"

#include <criterion/criterion.h>

TestSuite(replay, .fini = remove_scratch);

enum { OF_ALLOCATOR = 1, OF_CUDA };

static mt_writer *begin_trace(void) {
    mt_writer *writer = mt_writer_create(scratch_path(), MT_WRITE_MAPPED);
    cr_assert_not_null(writer);
    append(writer, (mt_record){.type = MT_CONTEXT, .context.flags = MT_CONTEXT_ALLOCATOR});
    append(writer, (mt_record){.type = MT_CONTEXT});
    return writer;
}

static mt_totals final_totals(void) {
    mt_trace trace;
    cr_assert_eq(mt_trace_open(scratch_path(), &trace), MT_READ_OK);
    mt_replay *replay = mt_replay_begin(&trace);
    for (mt_event event; mt_replay_next(replay, &event);)
        continue;
    mt_totals totals = replay->totals[0];
    cr_assert_eq(mt_replay_end(replay), MT_READ_OK);
    mt_trace_close(&trace);
    return totals;
}

Test(replay, a_segment_is_the_allocators_and_any_other_cuda_allocation_is_a_librarys) {
    mt_writer *writer = begin_trace();
    append(writer, (mt_record){.type = MT_CUDA_ALLOC, .alloc = {0x10000, 4096, .context = OF_CUDA}});
    append(writer, (mt_record){.type = MT_RESERVED, .reserved = {0, 4096}});
    append(writer, (mt_record){.type = MT_BLOCK_ALLOC, .alloc = {0x10000, 512, .context = OF_ALLOCATOR}});
    append(writer, (mt_record){.type = MT_CUDA_ALLOC, .alloc = {0x20000, 100, .context = OF_CUDA}});
    mt_totals totals = final_totals();
    cr_assert_eq(totals.allocated, 512);
    cr_assert_eq(totals.reserved, 4096);
    cr_assert_eq(totals.libraries, 100);

    append(writer, (mt_record){.type = MT_BLOCK_FREE, .free.address = 0x10000});
    append(writer, (mt_record){.type = MT_BLOCK_FREE, .free.address = 0x99000});
    append(writer, (mt_record){.type = MT_CUDA_FREE, .free.address = 0x10000});
    totals = final_totals();
    cr_assert_eq(totals.allocated, 0);
    cr_assert_eq(totals.reserved, 0);
    cr_assert_eq(totals.libraries, 100);
    mt_writer_close(writer);
}
