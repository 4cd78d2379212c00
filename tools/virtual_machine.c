#include "tools/virtual_machine.h"

#include "base/text.h"
#include "tools/launch.h"
#include "tools/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* Those that resemble the spelling, or else all. */
static const char *known_cards(const char *spelling) {
    const char *all = "", *alike = "";
    for (const vgpu_card *card = vgpu_cards; card < vgpu_cards + vgpu_card_count; card++) {
        all = mt_listed(all, card->name);
        if (vgpu_card_resembles(card, spelling))
            alike = mt_listed(alike, card->name);
    }
    return *alike ? alike : all;
}

/* Compilers fold constants and time kernels on the device. What they learn here is wrong, and must never
 * reach the caches that a real run reads. */
const char *mt_private_cache_folder(void) {
    const char *base = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (!base || base[0] != '/')
        base = home && access(home, W_OK) == 0
                   ? mt_format("%s/.cache", home)
                   : mt_format("%s/cache-%ld", mt_temporary_folder(), (long)getuid());
    return mt_format("%s/memtrace-vgpu/" MEMTRACE_VERSION, base);
}

static void use_private_caches(bool follows_values) {
    const char *folder = mt_format("%s%s", mt_private_cache_folder(), follows_values ? "/values" : "");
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

/* A CUDA_VISIBLE_DEVICES that names the machine's real cards would hide every virtual one. */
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

mt_error mt_machine_from(const mt_subcommand *subcommand, const mt_arguments *arguments,
                         mt_virtual_machine *machine) {
    const char *const *values = arguments->values;
    if (!values[MT_OPTION_GPU])
        return mt_format("%s needs --gpu NAME. Choose one of: %s.", subcommand->name, known_cards(""));
    const vgpu_card *card = vgpu_find_card(values[MT_OPTION_GPU]);
    if (!card)
        return mt_format("unknown GPU %s. Choose one of: %s; --memory gives any of them another size.",
                         mt_quoted(values[MT_OPTION_GPU]), known_cards(values[MT_OPTION_GPU]));
    *machine = (mt_virtual_machine){card, 1, .capacity = vgpu_card_capacity(card)};
    mt_error error = NULL;
    if (values[MT_OPTION_GPUS])
        error = mt_parse_count("--gpus", values[MT_OPTION_GPUS], 1, VGPU_MAX_DEVICES, &machine->count);
    if (!error && values[MT_OPTION_MEMORY])
        error = mt_parse_size("--memory", values[MT_OPTION_MEMORY], &machine->capacity);
    if (!error && arguments->operand_count == 0)
        error = mt_usage_error(subcommand, mt_format("%s needs a command", subcommand->name));
    return error;
}

mt_error mt_enter_machine(const mt_virtual_machine *machine) {
    setenv(VGPU_CARD_VARIABLE, machine->card->name, 1);
    setenv(VGPU_COUNT_VARIABLE, mt_format("%" PRId64, machine->count), 1);
    setenv(VGPU_MEMORY_VARIABLE, mt_format("%" PRIu64, machine->capacity), 1);
    setenv(VGPU_OVERDRAW_VARIABLE, machine->overdraws ? "1" : "0", 1);
    if (machine->follows_values)
        mt_extend_path("PYTHONPATH", mt_library_path("memtrace-vgpu"), MT_BEFORE_OTHERS);
    use_private_caches(machine->follows_values);
    drop_foreign_device_list(machine->count);
    return preload_libraries();
}
