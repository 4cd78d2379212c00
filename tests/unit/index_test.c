#include "report/query/moments/state.h"
#include "tests/unit/made_up_job.h"
#include "tests/unit/scratch.h"

#include <criterion/criterion.h>
#include <unistd.h>

TestSuite(index, .fini = remove_scratch);

enum { OF_ALLOCATOR = 1, OF_CUDA };

static mt_writer *writer;
static mt_index *followed;

static mt_totals catch_up(void) {
    followed = followed ? followed : mt_new_index(scratch_path());
    cr_assert_eq(mt_advance_index(followed), MT_READ_OK);
    return mt_facts_of(followed, 0)->last;
}

static void end_following(void) {
    mt_writer_close(writer);
    mt_index_free(followed);
    followed = NULL;
    unlink(scratch_path());
}

Test(index, a_segment_is_the_allocators_and_any_other_cuda_allocation_is_a_librarys) {
    writer = mt_writer_create(scratch_path(), MT_WRITE_MAPPED);
    append(writer, (mt_record){.type = MT_CONTEXT, .context.flags = MT_CONTEXT_ALLOCATOR});
    append(writer, (mt_record){.type = MT_CONTEXT});
    append(writer, (mt_record){.type = MT_CUDA_ALLOC, .alloc = {0x10000, 4096, .context = OF_CUDA}});
    append(writer, (mt_record){.type = MT_RESERVED, .reserved = {0, 4096}});
    append(writer, (mt_record){.type = MT_BLOCK_ALLOC, .alloc = {0x10000, 512, .context = OF_ALLOCATOR}});
    append(writer, (mt_record){.type = MT_CUDA_ALLOC, .alloc = {0x20000, 100, .context = OF_CUDA}});
    mt_totals totals = catch_up();
    cr_assert(totals.allocated == 512 && totals.reserved == 4096 && totals.libraries == 100);

    append(writer, (mt_record){.type = MT_BLOCK_FREE, .free.address = 0x10000});
    append(writer, (mt_record){.type = MT_BLOCK_FREE, .free.address = 0x99000});
    append(writer, (mt_record){.type = MT_CUDA_FREE, .free.address = 0x10000});
    totals = catch_up();
    cr_assert(totals.allocated == 0 && totals.reserved == 0 && totals.libraries == 100);
    end_following();
}

Test(index, begins_again_when_a_plain_cuda_program_turns_out_to_use_pytorch) {
    writer = mt_writer_create(scratch_path(), MT_WRITE_MAPPED);
    append(writer, (mt_record){.type = MT_CONTEXT});
    append(writer, (mt_record){.type = MT_CUDA_ALLOC, .alloc = {0x20000, 100, .context = 1}});
    cr_assert_eq(catch_up().allocated, 100);
    append(writer, (mt_record){.type = MT_CONTEXT, .context.flags = MT_CONTEXT_ALLOCATOR});
    mt_totals totals = catch_up();
    cr_assert(totals.allocated == 0 && totals.libraries == 100);
    end_following();
}

/* The job's own account of a moment. */
typedef struct {
    uint64_t position, microseconds, allocated, count, addresses;
} noted_moment;

static noted_moment now;
static MT_LIST(noted_moment) noted;
static mt_map sizes;

static void write_and_follow(const mt_record *record) {
    append(writer, *record);
    if (!mt_is_event(record->type) || mt_is_measurement(record->type))
        return;
    now.position++;
    now.microseconds = record->time;
    if (record->type == MT_BLOCK_ALLOC || record->type == MT_BLOCK_FREE) {
        uint64_t *size = (uint64_t *)mt_map_enter(&sizes, record->alloc.address, 2 * sizeof *size) + 1;
        uint64_t sign = record->type == MT_BLOCK_ALLOC ? 1 : UINT64_MAX;
        *size = record->type == MT_BLOCK_ALLOC ? record->alloc.size : *size;
        now.allocated += sign * *size;
        now.addresses += sign * record->alloc.address * *size;
        now.count += sign;
    }
    if (next_random() % 5000 == 0) {
        *MT_APPEND(noted) = now;
        cr_assert_eq((uint64_t)catch_up().allocated, now.allocated);
        cr_assert_eq(followed->rows.events, now.position);
        mt_main_timeline(followed);
    }
}

static void check_moments(void) {
    mt_query *query;
    cr_assert_null(mt_begin_query(followed, 0, &query));
    mt_long_lived known = {0};
    MT_EACH(moment, noted) {
        mt_allocations later = mt_allocations_at_later(query, moment->position, &known);
        cr_assert_eq(later.count, moment->count);
        free(later.items);
        mt_state state = mt_state_at(query, moment->position);
        uint64_t addresses = 0;
        MT_EACH(tensor, state.tensors)
            addresses += tensor->address * (uint64_t)tensor->bytes;
        cr_assert(state.microseconds == moment->microseconds &&
                      (uint64_t)state.totals.allocated == moment->allocated &&
                      state.tensors.count == moment->count && addresses == moment->addresses,
                  "at %lu", moment->position);
        mt_state_free(&state);
    }
    free(known.places.items);
    mt_end_query(query);
}

static void check_timeline_against_one_pass(void) {
    mt_index *fresh = mt_new_index(scratch_path());
    cr_assert_eq(mt_advance_index(fresh), MT_READ_OK);
    const mt_timeline *whole = mt_main_timeline(fresh), *resumed = mt_main_timeline(followed);
    cr_assert(resumed->spans.count == whole->spans.count &&
              resumed->backwards.count == whole->backwards.count &&
              resumed->end_of_setup == whole->end_of_setup);
    for (size_t i = 0; i < whole->spans.count; i++) {
        const mt_span *a = &whole->spans.items[i], *b = &resumed->spans.items[i];
        if (a->start != b->start || a->end != b->end || a->settled != b->settled || a->step != b->step ||
            a->phase != b->phase)
            cr_assert_fail("span %zu differs", i);
    }
    mt_index_free(fresh);
}

static void follow(job_style style, uint64_t steps, uint64_t longest_phase) {
    static made_up_job job;
    job = (made_up_job){style, steps, longest_phase, .sink = write_and_follow};
    now = (noted_moment){0};
    noted.count = 0;
    writer = mt_writer_create(scratch_path(), MT_WRITE_MAPPED);
    run_made_up_job(&job);
    cr_assert_eq(catch_up().allocations, job.allocations);
    cr_assert_eq((uint64_t)followed->devices.facts[0]->peak.bytes, job.peak);
    cr_assert_eq(mt_main_timeline(followed)->steps, style == NO_STEPS ? 0 : steps, "style %d", style);
    cr_assert(noted.count > 3 && followed->rows.sealed > 0, "style %d must have been long enough", style);
    check_timeline_against_one_pass();
    check_moments();
    mt_finish_index(followed);
    mt_park_index(followed);
    check_moments();
    mt_drop_tables(followed);
    check_moments();
    end_following();
}

Test(index, follows_a_growing_trace_and_has_every_moment_of_it) {
    for (job_style style = 0; style < JOB_STYLES; style++) {
        follow(style, style >= INFERENCE ? 20000 : 3000, 8);
        follow(style, style >= INFERENCE ? 100 : 20, 2000);
    }
}
