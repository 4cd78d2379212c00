/* Having an allocator of its own and being PyTorch are two facts about a job. */
#include "report/assembly/report.h"
#include "tests/unit/scratch.h"

#include <criterion/criterion.h>
#include <unistd.h>

TestSuite(other_allocator, .fini = remove_scratch);

enum { SEGMENT = 1 << 20, BLOCK = 1 << 19, OF_ALLOCATOR = 1, OF_CUDA };

static mt_record text(const char *bytes) {
    return (mt_record){MT_STRING, .string = {bytes, strlen(bytes)}};
}

/* The job asks for a block that is larger than its one hole, and no larger than its cache. */
static mt_report fragment(const char *owner) {
    const mt_record records[] = {
        text(MT_ALLOCATOR_OF),
        text(owner),
        {MT_PROPERTY, .property = {1, 2}},
        {MT_CONTEXT, .context.flags = MT_CONTEXT_ALLOCATOR},
        {.type = MT_CONTEXT},
        {MT_CUDA_ALLOC, .alloc = {SEGMENT, SEGMENT, .context = OF_CUDA}},
        {MT_RESERVED, .reserved = {0, SEGMENT}},
        {MT_BLOCK_ALLOC, .alloc = {SEGMENT + BLOCK / 2, BLOCK, .context = OF_ALLOCATOR}},
        {MT_OOM, .oom = {BLOCK, .context = OF_ALLOCATOR}},
    };
    mt_writer *writer = mt_writer_create(scratch_path(), MT_WRITE_MAPPED);
    for (size_t i = 0; i < sizeof records / sizeof *records; i++)
        append(writer, records[i]);
    mt_writer_close(writer);
    mt_report_request request = {.rank = MT_UNKNOWN, .with_findings = true};
    mt_parse_moment("peak", &request.moment);
    mt_report report;
    cr_assert_null(mt_build_report(scratch_path(), &request, &report));
    unlink(scratch_path());
    return report;
}

Test(other_allocator, it_has_tensors_and_a_cache_but_none_of_pytorchs_cures) {
    mt_report theirs = fragment("another"), pytorchs = fragment(MT_OF_PYTORCH);
    cr_assert(theirs.lead->moment.allocated == BLOCK && theirs.lead->moment.cache == SEGMENT - BLOCK);
    cr_assert(theirs.findings.count == 1 && theirs.findings.items->advice_count == 0);
    cr_assert_str_eq(pytorchs.findings.items[1].kind->name, "fragmentation");
    mt_close_report(&theirs);
    mt_close_report(&pytorchs);
}
