#include "tools/fit/trial.h"

#include "base/notes.h"
#include "base/run_folder.h"
#include "report/assembly/report.h"
#include "report/query/verdicts/verdict.h"
#include "report/runs/run.h"
#include "tools/fit/lone_rank.h"
#include "tools/launch.h"
#include "tools/output.h"
#include "tools/sandbox/scratch.h"

#include <limits.h>
#include <unistd.h>

/* The contexts that users report lie between these. Where one was measured, kernels that load later took up
 * to the third. */
enum { LEAST_CONTEXT = 128 << 20, MOST_CONTEXT = 800 << 20, MOST_IN_KERNELS = 360 << 20, HOPPER = 9 };

typedef struct {
    mt_report *report;       /* NULL if it put nothing on a GPU */
    const char *unsupported; /* the first call that the virtual GPU refused, or NULL */
} recording;

void mt_move_traces(const char *from, const char *to) {
    mt_paths traces = {0};
    if (mt_traces_in(from, &traces) && traces.count > 0)
        mt_make_folders(to, &(bool){0});
    MT_EACH(trace, traces)
        rename(*trace, mt_format("%s/%s", to, basename(*trace)));
    free(traces.items);
}

/* A subfolder may hold those of the run that --force replaced. */
static void remove_traces(const char *folder) {
    mt_paths traces = {0};
    mt_traces_in(folder, &traces);
    MT_EACH(trace, traces)
        unlink(*trace);
    free(traces.items);
}

/* The sandbox lets the job write to the folder that it records to, and the user's folder may hold more
 * than traces. So the job gets a subfolder. */
static mt_error record(mt_dry_run *dry_run, const char *folder, mt_report *report, recording *made) {
    char own[PATH_MAX], text[NAME_MAX + 1];
    snprintf(own, sizeof own, "%s/recording-XXXXXX", folder);
    *made = (recording){0};
    if (!mt_make_folders(folder, &(bool){0}) || !mkdtemp(own))
        return mt_cannot_record_to(folder);
    remove_traces(folder);
    dry_run->folder = dry_run->permissions.only_run = mt_intern(own);
    mt_error error = mt_do_dry_run(dry_run);
    mt_move_traces(own, folder);
    if (mt_read_note(own, MT_NOTE_LOST_PRELOAD, text, sizeof text))
        mt_write_note(folder, MT_NOTE_LOST_PRELOAD, text);
    if (mt_read_note(own, MT_NOTE_UNSUPPORTED, text, sizeof text))
        made->unsupported = mt_intern(text);
    mt_remove_tree(own);
    mt_report_request request = {.rank = MT_UNKNOWN, .with_host = true, .with_findings = true};
    if (!error && !mt_parse_moment("peak", &request.moment) && !mt_build_report(folder, &request, report) &&
        !mt_is_cpu(report->lead))
        made->report = report;
    return error;
}

/* An OOM that the job caught counts only if the job then failed, or never finished a step. */
static bool ran_out(const mt_dry_run *dry_run, const mt_report *report) {
    const mt_gpu *gpu = report ? report->out_of_memory : NULL;
    if (!gpu)
        return false;
    bool is_last = gpu->steps <= MT_LAST(gpu->ooms)->step;
    return dry_run->outcome.status != 0 ? mt_died_of_oom(gpu) || is_last
                                        : is_last && gpu->step_source != MT_STEPS_BY_OPTIMIZER;
}

/* What ran is then worth telling, though a script that checks what it has trained fails here. */
static bool had_shown_enough(const mt_dry_run *dry_run, const mt_report *report) {
    const mt_gpu *gpu = report ? report->lead : NULL;
    return gpu && gpu->steps > (gpu->step_source == MT_STEPS_BY_MODULE ? dry_run->calls : dry_run->steps);
}

static const char *failure_of(const mt_dry_run *dry_run, const char *folder, recording made) {
    mt_error lost = made.report && made.report->lead->steps > 0 ? NULL : mt_explain_lost_preload(folder);
    if (lost)
        return lost;
    if (dry_run->outcome.status == 0)
        return made.report ? NULL
                           : "the command put nothing on a GPU. Check that its PyTorch is a CUDA build, and "
                             "that it asks for the GPU.";
    if (made.unsupported)
        return mt_format(
            "the virtual GPU does not support %s, which the job calls. That is memtrace's limit and "
            "no fault of the job's, whatever the error above says.",
            made.unsupported);
    return had_shown_enough(dry_run, made.report)
               ? NULL
               : mt_format(
                     "the command failed with status %d, and not for want of GPU memory. Its own message "
                     "is above.",
                     dry_run->outcome.status);
}

static mt_card card_of(const vgpu_card *card, uint64_t capacity) {
    int64_t context = (int64_t)(card->context_gib * 1024) << 20;
    bool was_measured = card->major == HOPPER;
    return (mt_card){card->name,
                     (int64_t)capacity,
                     context,
                     was_measured || context < LEAST_CONTEXT ? context : LEAST_CONTEXT,
                     was_measured ? context + MOST_IN_KERNELS : mt_higher(context, MOST_CONTEXT),
                     card->shares_host_memory};
}

static int by_capacity(const void *a, const void *b) {
    return mt_compare((uint64_t)((const mt_card *)a)->capacity, (uint64_t)((const mt_card *)b)->capacity);
}

static void complete(mt_verdict *verdict, const mt_dry_run *dry_run) {
    mt_candidate_cards cards = {0};
    for (size_t i = 0; i < vgpu_card_count; i++)
        *MT_APPEND(cards) = card_of(&vgpu_cards[i], vgpu_card_capacity(&vgpu_cards[i]));
    MT_SORT(cards, by_capacity);
    verdict->was_stopped = dry_run->outcome.was_stopped;
    verdict->was_rising = dry_run->outcome.was_rising;
    if (dry_run->outcome.status != 0 && !verdict->failure)
        verdict->late_failure =
            mt_format("The script failed with status %d, perhaps since its values are stand-ins, so the rest "
                      "of it did not run. With --steps, fit judges the steps alone.",
                      dry_run->outcome.status);
    verdict->world_size = dry_run->world_size;
    verdict->ranks_on_host = mt_gpus_beside(dry_run);
    mt_complete_verdict(verdict, &cards, dry_run->world_size ? 1 : dry_run->machine.count);
    free(cards.items);
}

static mt_error learn_whole_need(mt_dry_run *dry_run, const char *folder, mt_trial *trial) {
    mt_verdict *verdict = &trial->verdict;
    const mt_oom *oom = MT_LAST(verdict->report->out_of_memory->ooms);
    dry_run->ran_out = verdict->oom =
        mt_format("It ran out in %s, when %s asked for %s.", mt_when_words(oom->step, oom->phase),
                  mt_site_words(&oom->site), mt_size_words(oom->request));
    fputs("memtrace: it ran out of memory. Running it once more with no cap, to learn the whole need.\n",
          stderr);
    trial->capped.run = mt_format("%s/capped", folder);
    remove_traces(trial->capped.run);
    mt_move_traces(folder, trial->capped.run);
    dry_run->machine.overdraws = true;
    if (!dry_run->has_chosen_steps) {
        dry_run->steps = mt_larger(dry_run->steps, oom->step + 1);
        dry_run->calls = mt_larger(dry_run->calls, oom->step + 1);
    }
    recording made;
    mt_error error = record(dry_run, folder, &trial->whole, &made);
    verdict->report = made.report ? made.report : &trial->capped;
    if (failure_of(dry_run, folder, made) || ran_out(dry_run, made.report))
        verdict->failure = "With no cap it did not finish either, so it may need more than is shown.";
    return error;
}

static mt_error try_skewed_routing(mt_dry_run dry_run, const char *folder, mt_trial *trial) {
    fputs("memtrace: it has a mixture of experts. Running it once more with skewed routing.\n", stderr);
    dry_run.is_skewed = true;
    dry_run.machine.overdraws = true;
    recording made;
    mt_error error = record(&dry_run, mt_format("%s/skewed", folder), &trial->skewed, &made);
    trial->verdict.skewed = dry_run.outcome.status == 0 ? made.report : NULL;
    return error;
}

mt_error mt_try_job(mt_dry_run dry_run, const char *folder, mt_trial *trial) {
    *trial = (mt_trial){.verdict.card = card_of(dry_run.machine.card, dry_run.machine.capacity)};
    mt_verdict *verdict = &trial->verdict;
    recording made;
    mt_error error = record(&dry_run, folder, &trial->capped, &made);
    if (!error && dry_run.outcome.status != 0 && made.report && made.report->lead->status.was_shortened &&
        !made.unsupported && !ran_out(&dry_run, made.report)) {
        fputs("memtrace: it failed, perhaps since its loops were cut short. Running it again with them "
              "whole.\n",
              stderr);
        dry_run.keeps_loops_whole = true;
        mt_close_report(&trial->capped);
        trial->capped = (mt_report){0};
        error = record(&dry_run, folder, &trial->capped, &made);
    }
    verdict->report = made.report;
    if (!error && made.report && ran_out(&dry_run, made.report)) {
        error = dry_run.ends_at_oom ? NULL : learn_whole_need(&dry_run, folder, trial);
        verdict->failure = dry_run.ends_at_oom ? "It ran out of memory." : verdict->failure;
    } else {
        verdict->failure = failure_of(&dry_run, folder, made);
        verdict->fits = verdict->failure ? MT_UNKNOWN : true;
    }
    if (!error && !verdict->failure && verdict->report && verdict->report->lead->status.routes)
        error = try_skewed_routing(dry_run, folder, trial);
    if (!error)
        complete(verdict, &dry_run);
    if (made.unsupported && !verdict->has_failed)
        *MT_APPEND(verdict->warnings) = mt_format(
            "The virtual GPU does not support %s. The job went on, but may take another path on a real card.",
            made.unsupported);
    mt_remove_notes(folder); /* The verdict has said what they hold. */
    return error;
}

void mt_close_trial(mt_trial *trial) {
    mt_verdict_free(&trial->verdict);
    mt_close_report(&trial->capped);
    mt_close_report(&trial->whole);
    mt_close_report(&trial->skewed);
}
