#include "report/support/collections.h"
#include "tools/arguments.h"
#include "tools/launch.h"
#include "tools/size.h"
#include "trace/words.h"
#include "vgpu/cards.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

enum { OPTION_GPU, OPTION_GPUS, OPTION_MEMORY };

static const mt_option options[] = {
    [OPTION_GPU] = {"gpu", 0, "NAME", "the card, such as rtx4090, a100-80gb or h100"},
    [OPTION_GPUS] = {"gpus", 0, "N", "how many (default: 1)"},
    [OPTION_MEMORY] = {"memory", 0, "SIZE", "each card's capacity, in place of its own, such as 24GiB"},
    {0},
};

static const char *known_cards(void) {
    const char *names = "";
    for (size_t i = 0; i < vgpu_card_count; i++)
        names = mt_listed(names, vgpu_cards[i].name);
    return names;
}

/* Compilers fold constants and time kernels on the device. What they learn here is wrong, and must never
 * reach the caches that a real run reads. */
static void use_private_caches(void) {
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME"), *scratch = getenv("TMPDIR");
    if (!base || base[0] != '/')
        base = home && access(home, W_OK) == 0
                   ? mt_format("%s/.cache", home)
                   : mt_format("%s/cache-%ld", scratch && *scratch ? scratch : "/tmp", (long)getuid());
    const char *folder = mt_format("%s/memtrace-vgpu/" MEMTRACE_VERSION, base);
    setenv("TORCHINDUCTOR_CACHE_DIR", mt_format("%s/inductor", folder), 1);
    setenv("TRITON_CACHE_DIR", mt_format("%s/triton", folder), 1);
    static const char *const shared_caches[] = {
        "USE_PYTORCH_KERNEL_CACHE",
        "TORCHINDUCTOR_FX_GRAPH_REMOTE_CACHE",
        "TORCHINDUCTOR_AUTOGRAD_REMOTE_CACHE",
        "TORCHINDUCTOR_AUTOTUNE_REMOTE_CACHE",
        "TORCHINDUCTOR_BUNDLED_AUTOTUNE_REMOTE_CACHE",
    };
    for (size_t i = 0; i < sizeof shared_caches / sizeof *shared_caches; i++)
        setenv(shared_caches[i], "0", 1);
    unsetenv("TRITON_CACHE_MANAGER");
}

/* A choice among the machine's real cards would hide every virtual one. */
static void drop_foreign_device_list(int64_t count) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list)
        return;
    char *end;
    long first = strtol(list, &end, 10);
    if (end == list || first < 0 || first >= count) {
        fprintf(stderr, "memtrace vgpu: ignoring CUDA_VISIBLE_DEVICES=%s, which names no virtual card.\n",
                mt_quoted(list));
        unsetenv("CUDA_VISIBLE_DEVICES");
    }
}

static mt_error preload_libraries(void) {
    static const char *const libraries[] = {"libcuda.so.1",    "libnvidia-ml.so.1", "libcupti-vgpu.so",
                                            "libnccl-vgpu.so", "libcublas-vgpu.so", "libmemtrace-vgpu.so"};
    mt_error error = NULL;
    for (size_t i = 0; i < sizeof libraries / sizeof *libraries && !error; i++)
        error = mt_preload(mt_format("memtrace/%s", libraries[i]), MT_AFTER_OTHERS);
    /* Triton links its launchers against the driver. */
    setenv("TRITON_LIBCUDA_PATH", mt_library_path("memtrace"), 1);
    return error;
}

static mt_error run(const mt_arguments *arguments) {
    const char *name = arguments->values[OPTION_GPU];
    if (!name)
        return mt_format("vgpu needs --gpu NAME. Choose one of: %s.", known_cards());
    const vgpu_card *card = vgpu_find_card(name);
    if (!card)
        return mt_format("unknown GPU %s. Choose one of: %s; --memory gives any of them another size.",
                         mt_quoted(name), known_cards());
    int64_t count = 1;
    uint64_t capacity = vgpu_card_capacity(card);
    mt_error error = NULL;
    if (arguments->values[OPTION_GPUS])
        error = mt_parse_count("--gpus", arguments->values[OPTION_GPUS], 1, VGPU_MAX_DEVICES, &count);
    if (!error && arguments->values[OPTION_MEMORY])
        error = mt_parse_size("--memory", arguments->values[OPTION_MEMORY], &capacity);
    if (!error && arguments->operand_count == 0)
        error = mt_usage_error(&mt_vgpu_subcommand, "vgpu needs a command");
    if (error || (error = preload_libraries()))
        return error;

    setenv(VGPU_CARD_VARIABLE, card->name, 1);
    setenv(VGPU_COUNT_VARIABLE, mt_format("%" PRId64, count), 1);
    setenv(VGPU_MEMORY_VARIABLE, mt_format("%" PRIu64, capacity), 1);
    use_private_caches();
    drop_foreign_device_list(count);
    fprintf(stderr,
            "memtrace vgpu: %" PRId64
            " virtual %s (%s). No kernel runs, so results computed on it are meaningless, "
            "saved checkpoints too.\n",
            count, card->name, mt_size(capacity).text);
    mt_become(arguments->operands);
}

const mt_subcommand mt_vgpu_subcommand = {
    .name = "vgpu",
    .usage = "--gpu NAME [--gpus N] [--memory SIZE] -- COMMAND...",
    .summary = "Run a command on a virtual GPU, which allocates but computes nothing",
    .example = "memtrace vgpu --gpu a100-80gb -- memtrace run -o out -- python train.py",
    .options = options,
    .takes_command = true,
    .run = run,
};
