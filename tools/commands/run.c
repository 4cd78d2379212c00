#include "report/runs/run.h"
#include "base/attempt.h"
#include "base/launchers.h"
#include "base/notes.h"
#include "base/rank_list.h"
#include "base/run_folder.h"
#include "base/sandbox_mark.h"
#include "base/size.h"
#include "tools/arguments.h"
#include "tools/launch.h"
#include "tools/output.h"
#include "tools/size.h"

#include <stdio.h>
#include <unistd.h>

enum { OPTION_OUTPUT, OPTION_FORCE, OPTION_RANKS, OPTION_DORMANT, OPTION_MAX_SIZE };

static const mt_option options[] = {
    [OPTION_OUTPUT] = {"output", 'o', "RUN", "the folder to record to (default: memtrace-DATE-TIME-PID)"},
    [OPTION_FORCE] = {"force", 0, NULL, "replace an earlier run in that folder"},
    [OPTION_RANKS] = {"ranks", 0, "LIST",
                      "record only these, such as " MT_RANK_LIST_EXAMPLE "; the others are dormant"},
    [OPTION_DORMANT] = {"dormant", 0, NULL, "record nothing until memtrace attach wakes a rank"},
    [OPTION_MAX_SIZE] = {"max-size", 0, "SIZE",
                         "the most disk that one process's trace may take (default: 1GiB)"},
    {0},
};

/* Several nodes, or tasks under srun or mpirun, each start their own `memtrace run` on one folder. */
static bool may_be_peer(const char *trace) {
    mt_reader *reader;
    if (mt_reader_open(trace, &reader) != MT_READ_OK)
        return false;
    mt_rank_info given = mt_launcher_rank(getpid(), environ);
    char job[MT_JOB_NAME_SIZE];
    const char *its_job = mt_property(reader, "job");
    bool is_other_task = its_job && mt_launcher_job(job) && strcmp(job, its_job) == 0 &&
                         mt_number_property(reader, "rank", 0) != given.rank;
    /* The rank is written after the other properties read here. */
    bool is_being_begun = !mt_property(reader, "rank");
    const char *its_agent = mt_property(reader, "agent");
    mt_attempt attempt;
    bool is_of_same_torchrun = its_agent && mt_find_attempt(&attempt) &&
                               strcmp(its_agent, attempt.agent) == 0 &&
                               mt_number_property(reader, "worker_start", 0) != (int64_t)attempt.worker_start;
    bool is_peer = is_other_task || is_of_same_torchrun || is_being_begun ||
                   (!mt_has_exited(reader) && mt_number_property(reader, "world_size", 0) != 1 &&
                    !mt_property(reader, "attached") &&
                    (!mt_is_from_this_host(reader) || (given.rank >= 0 && mt_is_process_alive(reader))));
    mt_reader_close(reader);
    return is_peer;
}

/* Only traces and notes are ever removed, whatever else the folder holds. */
static mt_error make_room(const char *folder, bool force) {
    mt_paths traces = {0};
    char room[PATH_MAX];
    const char *real = mt_real_run_folder(folder, room);
    if (!mt_make_folders(real, &(bool){0}) || !mt_traces_in(real, &traces))
        return mt_cannot_record_to(folder);
    mt_error error = NULL;
    for (size_t i = 0; i < traces.count && !error; i++)
        if (!may_be_peer(traces.items[i]))
            error = mt_remove_old_trace(traces.items[i], folder, force);
    free(traces.items);
    if (!error)
        mt_remove_notes(folder);
    return error;
}

static mt_error choose_ranks(const mt_arguments *arguments) {
    const char *given = arguments->values[OPTION_RANKS], *list = given ? given : getenv(MT_RANKS_VARIABLE);
    if (list && *list && !mt_is_rank_list(list))
        return mt_format("%s takes ranks such as " MT_RANK_LIST_EXAMPLE ", not %s.",
                         given ? "--ranks" : MT_RANKS_VARIABLE, mt_quoted(list));
    if (given && arguments->values[OPTION_DORMANT])
        return "--dormant records no rank, so it cannot go with --ranks. Leave out one of them.";
    if (given) {
        setenv(MT_RANKS_VARIABLE, given, 1);
        unsetenv(MT_DORMANT_VARIABLE);
    }
    if (arguments->values[OPTION_DORMANT])
        setenv(MT_DORMANT_VARIABLE, "1", 1);
    return NULL;
}

static mt_error choose_cap(const mt_arguments *arguments) {
    const char *given = arguments->values[OPTION_MAX_SIZE],
               *text = given ? given : getenv(MT_MAX_SIZE_VARIABLE);
    const char *name = given ? "--max-size" : MT_MAX_SIZE_VARIABLE;
    uint64_t cap = MT_DEFAULT_CAP;
    mt_error error = given || (text && *text) ? mt_parse_size(name, text, &cap) : NULL;
    if (!error && cap < MT_SMALLEST_CAP)
        return mt_format("%s is too small for a trace: %s. Give 1MiB or more.", name, mt_quoted(text));
    if (given)
        setenv(MT_MAX_SIZE_VARIABLE, given, 1);
    return error;
}

static mt_error run(const mt_arguments *arguments) {
    if (arguments->operand_count == 0)
        return mt_usage_error(&mt_run_subcommand, "run needs a command");
    mt_error error = choose_ranks(arguments);
    if (error || (error = choose_cap(arguments)) || (error = mt_preload(MT_LIBRARY_NAME, MT_BEFORE_OTHERS)))
        return error;
    if (mt_are_all_dormant()) {
        const char *output = arguments->values[OPTION_OUTPUT];
        fprintf(stderr, "memtrace: dormant. To record a rank, run: memtrace attach --rank 0 --job %d%s\n",
                getpid(), output ? mt_format(" -o %s", mt_quoted(output)) : "");
        mt_exec_command(arguments->operands);
    }

    char fresh[64];
    mt_default_run_name(fresh, sizeof fresh);
    const char *named =
        arguments->values[OPTION_OUTPUT] ? arguments->values[OPTION_OUTPUT] : getenv(MT_OUTPUT_VARIABLE);
    const char *folder = named && *named ? named : fresh;
    /* A fresh folder is made by the first process to have something to record, so that other commands leave
     * nothing. */
    bool is_left_to_job = folder == fresh && access(".", W_OK) == 0;
    error = is_left_to_job ? NULL : make_room(folder, arguments->values[OPTION_FORCE]);
    if (error)
        return error;
    char *absolute = mt_absolute_path(folder);
    if (!absolute)
        return "the current folder no longer exists. Give -o an absolute path.";
    setenv(MT_OUTPUT_VARIABLE, absolute, 1);
    free(absolute);
    if (!is_left_to_job)
        fprintf(stderr, "memtrace: recording to %s\n", mt_quoted(folder));
    mt_exec_command(arguments->operands);
}

const mt_subcommand mt_run_subcommand = {
    .name = "run",
    .usage = "[-o RUN] [--force] [--ranks LIST] [--dormant] [--max-size SIZE] -- COMMAND...",
    .summary = "Run a command and record its GPU and host memory",
    .examples = {"memtrace run -o out -- torchrun --nproc-per-node 2 train.py",
                 "memtrace run --ranks 0 --max-size 200MiB -- accelerate launch train.py"},
    .options = options,
    .takes_command = true,
    .run = run,
};
