#include "base/notes.h"
#include "base/run_folder.h"
#include "base/sandbox_mark.h"
#include "report/assembly/report.h"
#include "report/query/verdicts/verdict.h"
#include "report/render/json/json.h"
#include "report/render/text/text.h"
#include "report/runs/run.h"
#include "tools/fit/dry_run.h"
#include "tools/output.h"
#include "tools/sandbox/scratch.h"

#include <limits.h>
#include <unistd.h>

enum { OPTION_STEPS = MT_MACHINE_OPTIONS, OPTION_OUTPUT, OPTION_FORCE, OPTION_JSON, OPTION_SANDBOX };

/* Each token that generate() makes is a call, and its cache grows with them. */
enum { USUAL_STEPS = 3, USUAL_CALLS = 512 };

#define NO_CAP (UINT64_C(4) << 40)

static const mt_option options[] = {
    MT_MACHINE_OPTION_TABLE,
    [OPTION_STEPS] = {"steps", 0, "N",
                      "stop after that many (default: 3, or 512 calls of a model that is not trained)"},
    [OPTION_OUTPUT] = {"output", 'o', "RUN", "the folder to record to (default: a temporary one)"},
    [OPTION_FORCE] = {"force", 0, NULL, "replace an earlier run in that folder"},
    [OPTION_JSON] = {"json", 0, NULL, "print JSON instead of text"},
    MT_SANDBOX_OPTION_TABLE(OPTION_SANDBOX),
    {0},
};

static mt_error prepare_folder(const char *named, bool force, const char **folder) {
    char path[PATH_MAX], real[PATH_MAX], room[PATH_MAX];
    snprintf(path, sizeof path, named ? "%s" : "%s/memtrace-fit-XXXXXX",
             named ? named : mt_temporary_folder());
    mt_paths traces = {0};
    const char *outside = NULL; /* In case fit itself runs under vgpu. */
    if (!(named ? mt_make_folders(path, &(bool){0}) : mkdtemp(path) != NULL) || !realpath(path, real) ||
        !mt_make_folders(outside = mt_real_run_folder(real, room), &(bool){0}) ||
        !mt_traces_in(outside, &traces))
        return mt_cannot_record_to(path);
    *folder = mt_intern(outside);
    mt_error error = NULL;
    for (size_t i = 0; i < traces.count && !error; i++)
        error = mt_remove_old_trace(traces.items[i], path, force);
    free(traces.items);
    return error;
}

static void move_traces(const char *from, const char *to) {
    mt_paths traces = {0};
    if (mt_traces_in(from, &traces) && traces.count > 0)
        mt_make_folders(to, &(bool){0});
    MT_EACH(trace, traces)
        rename(*trace, mt_format("%s/%s", to, basename(*trace)));
    free(traces.items);
}

/* The sandbox lets the job write to the folder that it records to, and the user's folder may hold more
 * than traces. So the job gets a subfolder. */
static mt_error record_dry_run(mt_dry_run *dry_run, const char *folder, mt_report *report, bool *has_report) {
    char own[PATH_MAX];
    snprintf(own, sizeof own, "%s/recording-XXXXXX", folder);
    if (!mkdtemp(own))
        return mt_cannot_record_to(folder);
    dry_run->folder = dry_run->permissions.only_run = mt_intern(own);
    mt_error error = mt_do_dry_run(dry_run);
    move_traces(own, folder);
    char program[NAME_MAX + 1];
    if (mt_read_note(own, MT_NOTE_LOST_PRELOAD, program, sizeof program))
        mt_write_note(folder, MT_NOTE_LOST_PRELOAD, program);
    mt_remove_tree(own);
    mt_report_request request = {.rank = MT_UNKNOWN, .with_host = true, .with_findings = true};
    *has_report = !error && !mt_parse_moment("peak", &request.moment) &&
                  !mt_build_report(folder, &request, report) && !mt_is_cpu(report->lead);
    return error;
}

/* An OOM that the job caught counts only if the job then failed, or never finished a step. */
static bool ran_out(const mt_dry_run *dry_run, const mt_report *report) {
    const mt_gpu *gpu = report->out_of_memory;
    return gpu && (dry_run->status != 0
                       ? mt_died_of_oom(gpu) || gpu->steps <= gpu->ooms.items[gpu->ooms.count - 1].step
                       : gpu->steps <= gpu->ooms.items[gpu->ooms.count - 1].step &&
                             gpu->step_source != MT_STEPS_BY_OPTIMIZER);
}

static const char *failure_of(const mt_dry_run *dry_run, bool has_report) {
    if (dry_run->status == 0)
        return has_report ? NULL
                          : "the command put nothing on a GPU. Check that its PyTorch is a CUDA build, and "
                            "that it asks for the GPU.";
    return mt_format(
        "the command failed with status %d, and not for want of GPU memory. Its own message is above.",
        dry_run->status);
}

static mt_card card_of(const vgpu_card *card, uint64_t capacity) {
    return (mt_card){card->name, (int64_t)capacity, (int64_t)(card->context_gib * 1024) << 20};
}

static int by_capacity(const void *a, const void *b) {
    return mt_compare((uint64_t)((const mt_card *)a)->capacity, (uint64_t)((const mt_card *)b)->capacity);
}

static mt_error give_verdict(mt_verdict *verdict, int64_t gpus, bool with_json) {
    mt_candidate_cards cards = {0};
    for (size_t i = 0; i < vgpu_card_count; i++)
        *MT_APPEND(cards) = card_of(&vgpu_cards[i], vgpu_card_capacity(&vgpu_cards[i]));
    MT_SORT(cards, by_capacity);
    mt_complete_verdict(verdict, &cards, gpus);
    if (with_json)
        mt_print_verdict_json(stdout, verdict);
    else if (verdict->fits != MT_UNKNOWN)
        mt_print_verdict_text(stdout, verdict);
    mt_verdict_free(verdict);
    free(cards.items);
    return verdict->fits == MT_UNKNOWN ? mt_format("no verdict: %s", verdict->failure)
           : verdict->fits             ? NULL
                                       : mt_negative_verdict;
}

static mt_error judge(mt_dry_run *dry_run, const char *folder, bool with_json) {
    mt_report capped = {0}, whole = {0};
    bool has_report = false;
    mt_verdict verdict = {.card = card_of(dry_run->machine.card, dry_run->machine.capacity)};
    mt_error error = record_dry_run(dry_run, folder, &capped, &has_report);
    verdict.report = has_report ? &capped : NULL;
    if (has_report && ran_out(dry_run, &capped)) {
        const mt_oom *oom = &capped.out_of_memory->ooms.items[capped.out_of_memory->ooms.count - 1];
        verdict.oom =
            mt_format("It ran out in %s, when %s asked for %s.", mt_when_words(oom->step, oom->phase),
                      mt_site_words(&oom->site), mt_size_words(oom->request));
        fputs("memtrace: it ran out of memory. Running it once more with no cap, to learn the whole need.\n",
              stderr);
        capped.run = mt_format("%s/capped", folder);
        move_traces(folder, capped.run);
        dry_run->machine.capacity = NO_CAP;
        error = record_dry_run(dry_run, folder, &whole, &has_report);
        verdict.report = has_report ? &whole : &capped;
        if (dry_run->status != 0 || !has_report)
            verdict.failure = "With no cap it did not finish either, so it may need more than is shown.";
    } else {
        mt_error lost = has_report && capped.lead->steps > 0 ? NULL : mt_explain_lost_preload(folder);
        verdict.failure = lost ? lost : failure_of(dry_run, has_report);
        verdict.fits = verdict.failure ? MT_UNKNOWN : true;
    }
    error = error ? error : give_verdict(&verdict, dry_run->machine.count, with_json);
    mt_remove_notes(folder); /* The verdict has said what they hold. */
    mt_close_report(&capped);
    mt_close_report(&whole);
    return error;
}

static mt_error run(const mt_arguments *arguments) {
    const char *const *values = arguments->values;
    mt_dry_run dry_run = {arguments->operands, .steps = USUAL_STEPS, .calls = USUAL_CALLS,
                          .keeps_stdout = !values[OPTION_JSON]};
    mt_error error = mt_machine_from(&mt_fit_subcommand, arguments, &dry_run.machine);
    dry_run.machine.follows_values = true;
    int64_t steps = 0;
    if (!error && values[OPTION_STEPS] &&
        !(error = mt_parse_count("--steps", values[OPTION_STEPS], 1, INT32_MAX, &steps)))
        dry_run.steps = dry_run.calls = (uint64_t)steps;
    const char *folder = "";
    if (error || (error = mt_permissions_from(arguments, OPTION_SANDBOX, &dry_run.permissions)) ||
        (error = prepare_folder(values[OPTION_OUTPUT], values[OPTION_FORCE], &folder)))
        return error;
    dry_run.temporary_run = values[OPTION_OUTPUT] ? NULL : folder;
    error = judge(&dry_run, folder, values[OPTION_JSON]);
    if (!values[OPTION_OUTPUT])
        rmdir(folder); /* If nothing was recorded. */
    return error;
}

const mt_subcommand mt_fit_subcommand = {
    .name = "fit",
    .usage = "--gpu NAME [--gpus N] [--memory SIZE] [--steps N] [-o RUN] [--force] [--json] " MT_SANDBOX_USAGE
             " -- COMMAND...",
    .summary = "Say whether a job will fit a GPU, from its own script and with no GPU at all",
    .examples = {"memtrace fit --gpu rtx4090 --gpus 4 -- torchrun --nproc-per-node 4 train.py",
                 "memtrace fit --gpu a10 --steps 10 --json -- python train.py"},
    .options = options,
    .takes_command = true,
    .run = run,
};
