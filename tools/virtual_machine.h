/* The virtual GPUs that a command is to run on: the options that choose them, and the environment that gives
 * them. */
#pragma once

#include "tools/arguments.h"
#include "vgpu/cards.h"

enum { MT_OPTION_GPU, MT_OPTION_GPUS, MT_OPTION_MEMORY, MT_MACHINE_OPTIONS };

#define MT_MACHINE_OPTION_TABLE                                                                              \
    [MT_OPTION_GPU] = {"gpu", 0, "NAME", "the card, such as rtx4090, a100-80gb or h100"},                    \
    [MT_OPTION_GPUS] = {"gpus", 0, "N", "how many (default: 1)"},                                            \
    [MT_OPTION_MEMORY] = {"memory", 0, "SIZE", "each card's capacity, in place of its own, such as 24GiB"}

typedef struct {
    const vgpu_card *card;
    int64_t count;
    uint64_t capacity;
    bool follows_values;
    bool overdraws; /* a card gives more than it has, but still reports its capacity */
} mt_virtual_machine;

/* From the first three options. Also checks that there is a command. */
mt_error mt_machine_from(const mt_subcommand *subcommand, const mt_arguments *arguments,
                         mt_virtual_machine *machine);

/* Changes this process's environment. */
mt_error mt_enter_machine(const mt_virtual_machine *machine);

/* The folder for compilers' caches on the virtual GPU. */
const char *mt_private_cache_folder(void);
