#include "tools/fit/lone_rank.h"

#include "base/rank_list.h"
#include "base/text.h"
#include "tools/output.h"

#include <inttypes.h>

enum { GPUS_IN_A_MACHINE = 8 };

int64_t mt_gpus_beside(const mt_dry_run *dry_run) {
    if (dry_run->world_size == 0)
        return dry_run->machine.count;
    int64_t most = dry_run->machine.count > 1 ? dry_run->machine.count : GPUS_IN_A_MACHINE;
    return dry_run->world_size < most ? dry_run->world_size : most;
}

void mt_become_lone_rank(const mt_dry_run *dry_run) {
    unsetenv(VGPU_WORLD_VARIABLE);
    if (dry_run->world_size == 0)
        return;
    const char *size = mt_format("%" PRId64, dry_run->world_size),
               *here = mt_format("%" PRId64, mt_gpus_beside(dry_run));
    const char *const settings[][2] = {
        {VGPU_WORLD_VARIABLE, size},
        {VGPU_COUNT_VARIABLE, here},
        {MT_RANKS_VARIABLE, "0"}, /* So that no reader of the run looks for the others. */
        {"WORLD_SIZE", size},
        {"LOCAL_WORLD_SIZE", here},
        {"RANK", "0"},
        {"LOCAL_RANK", "0"},
        {"GROUP_RANK", "0"},
        {"MASTER_ADDR", "127.0.0.1"},
        {"MASTER_PORT", "29500"},
        {"TORCHELASTIC_RUN_ID", "none"}, /* Or Lightning would start the ranks itself. */
        {"TORCH_DIST_INIT_BARRIER", "0"},
        {"TORCH_GLOO_LAZY_INIT", "1"},
        {"TORCH_NCCL_RANKS_PER_ROOT", size}, /* Or rank 0 would wait for the other roots. */
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        setenv(settings[i][0], settings[i][1], 1);
}
