#include "base/run_folder.h"
#include "base/sandbox_mark.h"
#include "report/render/json/json.h"
#include "report/render/text/text.h"
#include "report/runs/run.h"
#include "tools/fit/lone_rank.h"
#include "tools/fit/plan.h"
#include "tools/fit/vary.h"
#include "tools/output.h"
#include "tools/sandbox/scratch.h"

#include <limits.h>
#include <unistd.h>

enum {
    OPTION_STEPS = MT_MACHINE_OPTIONS,
    OPTION_OUTPUT,
    OPTION_FORCE,
    OPTION_JSON,
    OPTION_PLAN,
    OPTION_VARY,
    OPTION_WORLD_SIZE,
    OPTION_SANDBOX
};

/* Each token that generate() makes is a call, and its cache grows with them. */
enum { USUAL_STEPS = 3, USUAL_CALLS = 512 };

static const mt_option options[] = {
    MT_MACHINE_OPTION_TABLE,
    [OPTION_STEPS] =
        {"steps", 0, "N",
         "stop after that many, and cut no loop short (default: until the job has shown enough)"},
    [OPTION_OUTPUT] = {"output", 'o', "RUN", "the folder to record to (default: a temporary one)"},
    [OPTION_FORCE] = {"force", 0, NULL, "replace an earlier run in that folder"},
    [OPTION_JSON] = {"json", 0, NULL, "print JSON instead of text"},
    [OPTION_PLAN] = {"plan", 0, NULL,
                     "if it does not fit, run it again with the changes that should make it"},
    [OPTION_VARY] = {"vary", 0, "NAME=LOW..HIGH",
                     "find the largest number that fits, in place of {NAME} in the command"},
    [OPTION_WORLD_SIZE] = {"world-size", 0, "N", "run one process as rank 0 of a job on that many GPUs"},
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

static mt_error judge(const mt_dry_run *dry_run, const char *folder, const char *const *values,
                      mt_variation *variation) {
    mt_trial *trial = values[OPTION_VARY] ? NULL : mt_allocate(1, sizeof *trial);
    mt_error error =
        trial ? mt_try_job(*dry_run, folder, trial) : mt_vary(dry_run, folder, variation, &trial);
    if (!trial)
        return error;
    mt_verdict *verdict = &trial->verdict;
    verdict->has_tried_plans = values[OPTION_PLAN];
    if (!error && values[OPTION_PLAN])
        error = mt_try_plans(dry_run, folder, verdict);
    if (!error && values[OPTION_JSON])
        mt_print_verdict_json(stdout, verdict);
    else if (!error && !verdict->has_failed)
        mt_print_verdict_text(stdout, verdict);
    if (!error && verdict->fits != true)
        error = verdict->fits == false ? mt_negative_verdict : mt_format("no verdict: %s", verdict->failure);
    mt_close_trial(trial);
    free(trial);
    return error;
}

static mt_error run(const mt_arguments *arguments) {
    const char *const *values = arguments->values;
    mt_dry_run dry_run = {arguments->operands, .steps = USUAL_STEPS, .calls = USUAL_CALLS,
                          .has_chosen_steps = values[OPTION_STEPS], .keeps_stdout = !values[OPTION_JSON]};
    mt_error error = mt_machine_from(&mt_fit_subcommand, arguments, &dry_run.machine);
    dry_run.machine.follows_values = true;
    int64_t steps = 0;
    if (!error && values[OPTION_STEPS] &&
        !(error = mt_parse_count("--steps", values[OPTION_STEPS], 1, INT32_MAX, &steps)))
        dry_run.steps = dry_run.calls = (uint64_t)steps;
    mt_variation variation = {0};
    if (!error && values[OPTION_VARY])
        error = values[OPTION_PLAN] ? "give --plan or --vary, and not both."
                                    : mt_parse_variation(values[OPTION_VARY], dry_run.command, &variation);
    if (!error && values[OPTION_WORLD_SIZE])
        error = mt_parse_count("--world-size", values[OPTION_WORLD_SIZE], 1, MT_LARGEST_WORLD,
                               &dry_run.world_size);
    const char *folder = "";
    if (error || (error = mt_permissions_from(arguments, OPTION_SANDBOX, &dry_run.permissions)) ||
        (error = prepare_folder(values[OPTION_OUTPUT], values[OPTION_FORCE], &folder)))
        return error;
    dry_run.temporary_run = values[OPTION_OUTPUT] ? NULL : folder;
    error = judge(&dry_run, folder, values, &variation);
    free(variation.runs.items);
    if (!values[OPTION_OUTPUT])
        rmdir(folder); /* If nothing was recorded. */
    return error;
}

const mt_subcommand mt_fit_subcommand = {
    .name = "fit",
    .usage = "--gpu NAME [--gpus N] [--world-size N] [--memory SIZE] [--steps N] [--plan] [--vary "
             "NAME=LOW..HIGH] [-o RUN] "
             "[--force] [--json] " MT_SANDBOX_USAGE " -- COMMAND...",
    .summary = "Say whether a job will fit a GPU, from its own script and with no GPU at all",
    .examples = {"memtrace fit --gpu rtx4090 --gpus 4 -- torchrun --nproc-per-node 4 train.py",
                 "memtrace fit --gpu a10 --plan -- python train.py",
                 "memtrace fit --gpu a10 --vary batch=1..64 -- python train.py --batch {batch}"},
    .options = options,
    .takes_command = true,
    .run = run,
};
