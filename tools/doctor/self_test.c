#include "tools/doctor/self_test.h"

#include "tools/doctor/assumptions.h"
#include "tools/doctor/checklist.h"
#include "vgpu/cards.h"

#include <inttypes.h>

/* NVML's sample is from slightly before or after, and a kernel may have been loaded in between. */
enum { NVML_MARGIN = 8 << 20 };

/* In percent. */
enum { PREDICTION_MARGIN = 1, RESERVED_MARGIN = 5 };
enum { CONTEXT_MARGIN = 256 << 20 };

static void compare(const char *subject, int64_t ours, int64_t theirs, const char *unit) {
    if (ours == theirs)
        mt_add_result(MT_FINE, subject, "%" PRId64 "%s, as PyTorch counts", ours, unit);
    else
        mt_add_result(MT_WRONG, subject, "%" PRId64 "%s, but PyTorch counts %" PRId64, ours, unit, theirs);
}

static void check_totals(const mt_test_job *run) {
    const mt_gpu *gpu = run->report.gpus.items;
    compare("allocations", gpu->allocations, mt_number_fact(run, "allocations"), "");
    compare("peak allocated", gpu->max_allocated, mt_number_fact(run, "max_allocated"), " bytes");
    compare("peak reserved", gpu->max_reserved, mt_number_fact(run, "max_reserved"), " bytes");
    compare("weights", gpu->moment.roles[MT_WEIGHTS_TRAINABLE], mt_number_fact(run, "weights"), " bytes");
    compare("optimizer state", gpu->moment.roles[MT_OPTIMIZER_STATE], mt_number_fact(run, "optimizer_state"),
            " bytes");
    compare("steps", (int64_t)gpu->steps, mt_number_fact(run, "steps"), "");
}

static void check_account(const mt_test_job *run) {
    const mt_gpu *gpu = run->report.gpus.items;
    for (size_t i = 0; i < gpu->unseen.count; i++)
        mt_add_result(MT_LIMITED, "account", "%s", gpu->unseen.items[i].text);
    const mt_moment *end = &gpu->moment;
    int64_t theirs = mt_number_fact(run, "nvml");
    if (!end->has_process)
        return;
    const char *parts =
        mt_format("%s, of which %s is context and %s unexplained", mt_size_words(end->process),
                  mt_size_words(end->context), mt_size_words(end->unexplained));
    if (theirs == MT_UNKNOWN)
        mt_add_result(MT_UNTRIED, "NVML's total",
                      "%s. NVML does not list the job by its own pid, so it was told by its size.", parts);
    else
        mt_add_result(mt_wrong_unless(mt_magnitude(end->process - theirs) <= NVML_MARGIN), "NVML's total",
                      "%s; NVML says %s", parts, mt_size_words(theirs));
}

static const vgpu_card *nearest_card(const mt_found_gpus *cards) {
    const vgpu_card *nearest = vgpu_cards;
    int wanted = cards->major * 10 + cards->minor;
    for (const vgpu_card *card = vgpu_cards; card < vgpu_cards + vgpu_card_count; card++)
        if (abs(card->major * 10 + card->minor - wanted) < abs(nearest->major * 10 + nearest->minor - wanted))
            nearest = card;
    const vgpu_card *same = vgpu_find_card(cards->name);
    return same ? same : nearest;
}

static void compare_prediction(const char *subject, int64_t predicted, int64_t measured, int64_t margin) {
    bool is_near = (int64_t)mt_magnitude(predicted - measured) <= margin;
    mt_add_result(is_near ? MT_FINE : MT_LIMITED, subject, "predicted %s, measured %s%s",
                  mt_size_words(predicted), mt_size_words(measured),
                  is_near ? "" : ", so expect fit to be off by as much for this card");
}

static void check_prediction(const mt_test_setup *setup, const mt_gpu *measured) {
    const vgpu_card *card = nearest_card(&setup->cards);
    mt_begin_section(mt_format("The virtual %s against this card", card->name));
    mt_test_job run = {"train", true, card->name, .capacity = setup->cards.capacity};
    if (mt_run_test_job(setup, "prediction", &run)) {
        const mt_gpu *predicted = run.report.gpus.items;
        compare_prediction("peak allocated", predicted->max_allocated, measured->max_allocated,
                           measured->max_allocated * PREDICTION_MARGIN / 100);
        compare_prediction("peak reserved", predicted->max_reserved, measured->max_reserved,
                           measured->max_reserved * RESERVED_MARGIN / 100);
        if (measured->moment.has_process && predicted->moment.has_process)
            compare_prediction("whole process", predicted->moment.process, measured->moment.process,
                               CONTEXT_MARGIN);
    }
    mt_test_job_free(&run);
}

void mt_run_self_test(const mt_test_setup *setup) {
    const mt_found_gpus *cards = &setup->cards;
    mt_test_job run = {"train", .is_recorded = true};
    if (cards->count == 0) {
        run.card = vgpu_cards->name;
        run.capacity = vgpu_card_capacity(vgpu_cards);
    }
    mt_begin_section(cards->count > 0 && !cards->is_virtual
                         ? mt_format("Self-test on %s", cards->name)
                         : "Self-test on the virtual GPU, which proves nothing of a real one");
    bool has_run = mt_run_test_job(setup, "training", &run);
    if (has_run) {
        check_totals(&run);
        check_account(&run);
    }
    if (has_run && cards->count > 0) {
        mt_try_assumptions(setup, &run);
        if (mt_has_virtual_gpu())
            check_prediction(setup, run.report.gpus.items);
    } else if (has_run) {
        mt_add_result(MT_UNTRIED, "real GPU", "run memtrace doctor on a machine with one, to check it there");
    }
    mt_test_job_free(&run);
}
