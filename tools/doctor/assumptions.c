#include "tools/doctor/assumptions.h"

#include "report/model/host.h"
#include "tools/doctor/checklist.h"

/* The time of a kernel launch varies by a quarter from one process to the next. */
#define SLOWEST_LAUNCH 1.5

enum { HOST_MARGIN = 128 << 20, CARD_MARGIN = 8 << 20 };

static bool lacks_cupti(const mt_gpu *gpu) {
    for (size_t i = 0; i < gpu->unseen.count; i++)
        if (mt_starts_with(gpu->unseen.items[i].cause, "cupti_"))
            return true;
    return false;
}

/* The job asks the driver itself for a block, which only CUPTI can have shown. */
static void check_block(const char *subject, const mt_report *report, unsigned device, int64_t bytes,
                        const char *when) {
    bool is_seen = false, is_blind = false;
    for (const mt_gpu *gpu = report->gpus.items; gpu < report->gpus.items + report->gpus.count; gpu++) {
        is_blind |= lacks_cupti(gpu);
        for (size_t i = 0; gpu->device == device && i < gpu->moment.library_rows.count; i++)
            is_seen |= gpu->moment.library_rows.items[i].bytes == bytes;
    }
    if (is_blind)
        mt_add_result(MT_UNTRIED, subject, "it needs CUPTI");
    else
        mt_add_result(
            mt_wrong_unless(is_seen), subject, "%s asked of the driver %s %s", mt_size_words(bytes), when,
            is_seen ? "was seen" : "was missed, so libraries' memory would be unexplained or misplaced");
}

static void check_pinned(const mt_test_job *training) {
    const mt_host *host = training->report.host;
    int64_t pinned = mt_number_fact(training, "pinned"), resident = mt_number_fact(training, "resident");
    if (!host) {
        mt_add_result(MT_WRONG, "pinned memory", "the host was not recorded");
        return;
    }
    const mt_host_figures *end = &host->course.items[host->course.count - 1];
    bool is_right = end->pinned >= pinned && mt_magnitude(end->total - resident) <= HOST_MARGIN;
    mt_add_result(mt_wrong_unless(is_right), "pinned memory",
                  "%s of %s in RAM, where the job counts %s of %s", mt_size_words(end->pinned),
                  mt_size_words(end->total), mt_size_words(pinned), mt_size_words(resident));
}

static void check_launches(const mt_test_setup *setup, const mt_test_job *training) {
    mt_test_job plain = {.task = "launch"};
    if (mt_run_test_job(setup, "launches", &plain)) {
        double with = (double)mt_number_fact(training, "launch_ns"),
               without = (double)mt_number_fact(&plain, "launch_ns");
        bool is_slow = with > SLOWEST_LAUNCH * without;
        mt_add_result(is_slow ? MT_LIMITED : MT_FINE, "launches", "%.1f us each, and %.1f without memtrace%s",
                      with / 1000, without / 1000,
                      is_slow ? ". A job that is bound by them is slower; try MEMTRACE_CUPTI=0." : "");
    }
    mt_test_job_free(&plain);
}

static void check_attach(const mt_test_setup *setup) {
    mt_test_job run = {.task = "attach"};
    if (mt_run_test_job(setup, "attach", &run))
        check_block("attach", &run.report, 0, mt_number_fact(&run, "block"), "after a busy job was woken");
    mt_test_job_free(&run);
}

/* Memory that is counted but not on the card would make the remainder negative. */
static void check_nccl(const mt_test_setup *setup) {
    mt_test_job run = {"collective", .is_recorded = true};
    bool has_run = mt_run_test_job(setup, "NCCL", &run);
    for (size_t i = 0; has_run && i < run.report.gpus.count; i++) {
        const mt_gpu *gpu = &run.report.gpus.items[i];
        if (gpu->allocations == 0)
            continue;
        bool can_tell = gpu->moment.has_process && !lacks_cupti(gpu);
        mt_add_result(can_tell ? mt_wrong_unless(gpu->moment.unexplained >= -CARD_MARGIN) : MT_UNTRIED,
                      "NCCL", "on GPU %u, %s in libraries and %s", gpu->device,
                      mt_size_words(gpu->moment.libraries),
                      can_tell ? mt_format("%s unexplained", mt_size_words(gpu->moment.unexplained))
                               : "no whole account to hold that against");
    }
    mt_test_job_free(&run);
}

void mt_try_assumptions(const mt_test_setup *setup, const mt_test_job *training) {
    mt_begin_section(setup->cards.is_virtual
                         ? "Assumptions, which the virtual GPU shares and so cannot confirm"
                         : "Assumptions that only a real GPU can confirm");
    check_block("callbacks", &training->report, 0, mt_number_fact(training, "block"), "beneath the runtime");
    bool maps_device = mt_number_fact(training, "maps_device") == 1;
    mt_add_result(maps_device ? MT_FINE : MT_LIMITED, "device file", "%s",
                  maps_device ? "a job maps one, so attach --rank finds it"
                              : "a job maps none, so attach may need --pid");
    check_pinned(training);
    check_launches(setup, training);
    check_attach(setup);
    if (setup->cards.count > 1) {
        check_block("second GPU", &training->report, 1, mt_number_fact(training, "second_block"), "on GPU 1");
        check_nccl(setup);
    } else {
        mt_add_result(MT_UNTRIED, "several GPUs", "their numbering and NCCL's buffers take two to check");
    }
    mt_add_result(MT_UNTRIED, "other set-ups",
                  "Nsight, MIG, MPS and WSL are checked only by running memtrace doctor under them");
}
