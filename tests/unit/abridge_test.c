#include "report/query/moments/state.h"
#include "tests/unit/made_up_job.h"
#include "tests/unit/scratch.h"
#include "trace/abridge/abridge.h"
#include "trace/exit_info.h"
#include "trace/handover.h"

#include <criterion/criterion.h>
#include <errno.h>
#include <unistd.h>

TestSuite(abridge, .fini = remove_scratch);

static mt_writer *whole, *capped;
static uint64_t room;
static unsigned abridgements;

static bool abridge(void) {
    const char *draft = mt_format("%s.abridged", scratch_path());
    const mt_abridgement wanted = {scratch_path(), draft, mt_writer_open_chunk(capped), .room = room};
    abridgements++;
    mt_handover handover = {draft, .first_kept_chunk = wanted.end_chunk};
    return mt_writer_flush(capped) && mt_abridge(&wanted) && mt_prepare_handover(capped, &handover) &&
           mt_hand_over(capped, &handover);
}

static void write_to_both(const mt_record *record) {
    append(whole, *record);
    append(capped, *record);
    if (mt_writer_open_chunk(capped) > room / MT_CHUNK_SIZE + 2 && !abridge())
        cr_assert_fail("not abridged: %s", strerror(errno));
}

typedef struct {
    mt_query *query;
    mt_totals at_peak;
    uint64_t blocks_at_peak; /* a digest of their addresses, sizes and contexts */
} reading;

static reading read_trace(const char *path) {
    mt_index *index = mt_new_index(path);
    reading result = {0};
    cr_assert_eq(mt_advance_index(index), MT_READ_OK);
    cr_assert_null(mt_begin_query(index, 0, &result.query));
    mt_state state = mt_state_at(result.query, result.query->facts->peak.position);
    result.at_peak = state.totals;
    MT_EACH(tensor, state.tensors)
        result.blocks_at_peak =
            result.blocks_at_peak * 31 + tensor->address + (uint64_t)tensor->bytes * tensor->context->id;
    mt_state_free(&state);
    return result;
}

static void end_reading(const reading *result) {
    mt_index *index = result->query->index;
    mt_end_query(result->query);
    mt_index_free(index);
}

static void compare(const made_up_job *job, const reading *full, const reading *short_one) {
    const mt_timeline *timeline = short_one->query->timeline;
    const mt_device_facts *device = short_one->query->facts;
    cr_assert_gt(short_one->query->index->gaps.count, 0);
    cr_assert_eq(device->last.allocations, job->allocations);
    cr_assert_eq((uint64_t)device->peak.bytes, job->peak);
    cr_assert_eq((uint64_t)device->max_reserved, job->reserved);
    cr_assert_eq((uint64_t)device->last.allocated, job->allocated);
    cr_assert_eq(timeline->steps, job->style == NO_STEPS ? 0 : job->steps, "style %d: %lu steps of %lu",
                 job->style, timeline->steps, job->steps);
    cr_assert_eq(device->ooms.count, job->ooms);
    for (size_t i = 0; i < job->ooms; i++)
        cr_assert_eq(mt_span_of(timeline, device->ooms.items[i].event)->step, job->oom_steps[i], "style %d",
                     job->style);

    const mt_span *span = mt_span_at(timeline, device->peak.position);
    const mt_span *true_span = mt_span_at(full->query->timeline, full->query->facts->peak.position);
    cr_assert_eq(timeline->source, full->query->timeline->source);
    cr_assert_eq(span->step, true_span->step, "style %d", job->style);
    cr_assert(span->phase == true_span->phase || true_span->phase == MT_PHASE_DATA, "style %d", job->style);
    mt_step_ranges kept = mt_kept_steps(timeline);
    bool is_kept = job->style == NO_STEPS || job->longest_phase > 100;
    MT_EACH(range, kept)
        is_kept |= range->first <= span->step && span->step <= range->last;
    free(kept.items);
    cr_assert(is_kept, "style %d lacks the step of its peak", job->style);
    cr_assert_eq(short_one->blocks_at_peak, full->blocks_at_peak);
    cr_assert_eq(short_one->at_peak.allocations, full->at_peak.allocations);
    cr_assert_eq(short_one->at_peak.size_digest, full->at_peak.size_digest);
    cr_assert_eq(device->last.size_digest, full->query->facts->last.size_digest);
}

static void check(job_style style, uint64_t steps, uint64_t longest_phase, mt_write_mode mode) {
    static made_up_job job;
    job = (made_up_job){style, steps, longest_phase, .sink = write_to_both};
    unlink(scratch_path());
    unlink(other_scratch_path());
    whole = mt_writer_create(other_scratch_path(), MT_WRITE_MAPPED);
    capped = mt_writer_create(scratch_path(), mode);
    room = 3 * (uint64_t)MT_CHUNK_SIZE;
    abridgements = 0;
    run_made_up_job(&job);
    mt_writer_close(whole);
    mt_writer_close(capped);
    cr_assert_gt(abridgements, 1, "style %d", style);
    reading full = read_trace(other_scratch_path()), short_one = read_trace(scratch_path());
    compare(&job, &full, &short_one);
    end_reading(&full);
    end_reading(&short_one);
}

static uint64_t phases_in_step(job_style style) {
    return style >= INFERENCE ? 1 : style == MICRO_BATCHES || style == CLOSURE ? 6 : 3;
}

Test(abridge, many_short_steps_keep_their_totals) {
    for (job_style style = 0; style < JOB_STYLES; style++)
        check(style, 24000 / phases_in_step(style), 8, MT_WRITE_MAPPED);
}

Test(abridge, steps_too_long_to_keep_whole_are_still_counted) {
    for (job_style style = 0; style < JOB_STYLES; style++)
        check(style, 120 / phases_in_step(style), 2000, MT_WRITE_MAPPED);
}

Test(abridge, plain_writes_go_on_in_the_new_file) {
    check(PLAIN_LOOP, 500, 70, MT_WRITE_BUFFERED);
}

static void begin_with_blocks(uint64_t count, bool are_freed) {
    capped = mt_writer_create(scratch_path(), MT_WRITE_MAPPED);
    room = MT_CHUNK_SIZE;
    for (uint64_t address = 512; address <= count * 512; address += 512) {
        append(capped, (mt_record){MT_BLOCK_ALLOC, .alloc = {address, .size = 512}});
        if (are_freed)
            append(capped, (mt_record){MT_BLOCK_FREE, .free.address = address});
    }
}

Test(abridge, losses_and_exit_info_carry_over) {
    begin_with_blocks(30000, true);
    mt_writer_count_loss(capped);
    mt_write_exit_info(scratch_path(), (mt_exit_info){.stop_signal = 15});
    cr_assert(abridge());
    mt_writer_close(capped);
    mt_reader *reader = open_trace(scratch_path());
    cr_assert_eq(mt_reader_lost_events(reader), 1);
    cr_assert_eq(mt_reader_exit_info(reader)->stop_signal, 15);
    mt_reader_close(reader);
}

Test(abridge, a_live_set_that_cannot_fit_changes_nothing) {
    begin_with_blocks(30000, false);
    uint64_t before = mt_writer_size(capped);
    cr_assert_not(abridge());
    cr_assert_eq(errno, EOVERFLOW);
    cr_assert_eq(mt_writer_size(capped), before);
    cr_assert_neq(access(mt_format("%s.abridged", scratch_path()), F_OK), 0);
    mt_writer_close(capped);
}
