#include "report/model/model.h"
#include "tools/launch.h"
#include "tools/sandbox/sandbox.h"
#include "tools/virtual_machine.h"

#include <inttypes.h>
#include <stdio.h>

enum { OPTION_NO_VALUES = MT_MACHINE_OPTIONS, OPTION_SANDBOX };

static const mt_option options[] = {
    MT_MACHINE_OPTION_TABLE,
    [OPTION_NO_VALUES] = {"no-values", 0, NULL,
                          "be quicker, by computing no small tensor: branches on one follow a zero"},
    MT_SANDBOX_OPTION_TABLE(OPTION_SANDBOX),
    {0},
};

static mt_error run(const mt_arguments *arguments) {
    mt_virtual_machine machine = {0};
    mt_error error = mt_machine_from(&mt_vgpu_subcommand, arguments, &machine);
    machine.follows_values = !arguments->values[OPTION_NO_VALUES];
    mt_permissions permissions;
    if (error || (error = mt_permissions_from(arguments, OPTION_SANDBOX, &permissions)) ||
        (error = mt_enter_machine(&machine)))
        return error;
    bool needs_sandbox = !permissions.all_files || !permissions.network;
    if (needs_sandbox && (error = mt_enter_sandbox(&permissions, arguments->operands, &(pid_t){0})))
        return error;
    fprintf(stderr,
            "memtrace vgpu: %" PRId64
            " virtual %s (%s). No kernel runs, so results computed on it are meaningless, "
            "saved checkpoints too.\n",
            machine.count, machine.card->name, mt_size_words((int64_t)machine.capacity));
    mt_exec_command(arguments->operands);
}

const mt_subcommand mt_vgpu_subcommand = {
    .name = "vgpu",
    .usage = "--gpu NAME [--gpus N] [--memory SIZE] [--no-values] " MT_SANDBOX_USAGE " -- COMMAND...",
    .summary = "Run a command on a virtual GPU, which allocates as a real one does but runs no kernel",
    .examples = {"memtrace vgpu --gpu a100-80gb -- memtrace run -o out -- python train.py",
                 "memtrace vgpu --gpu h100 --write logs -- python train.py"},
    .options = options,
    .takes_command = true,
    .run = run,
};
