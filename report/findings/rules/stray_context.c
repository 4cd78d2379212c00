/* A rank has opened a GPU on which another rank does the work. */
#include "report/findings/rules.h"

#include <inttypes.h>

/* The GPU on which the same process allocated most. */
static const mt_gpu *home_of(const mt_gpus *gpus, const mt_gpu *gpu) {
    const mt_gpu *home = gpu, *other = gpu;
    while (other > gpus->items && other[-1].rank == gpu->rank)
        other--;
    for (; other < gpus->items + gpus->count && other->rank == gpu->rank; other++)
        home = other->index == gpu->index && other->allocations > home->allocations ? other : home;
    return home;
}

static const mt_gpu *owner_of(const mt_gpus *gpus, const mt_gpu *card) {
    for (const mt_gpu *gpu = gpus->items; gpu < gpus->items + gpus->count; gpu++)
        if (gpu->rank != card->rank && gpu->hostname == card->hostname && gpu->uuid == card->uuid &&
            (gpu->uuid || gpu->device == card->device) && gpu->allocations > 0 && home_of(gpus, gpu) == gpu)
            return gpu;
    return NULL;
}

static mt_finding stray_finding(const mt_gpu *gpu, const mt_gpu *home, const mt_gpu *owner) {
    int64_t bytes = gpu->max_process > gpu->max_reserved ? gpu->max_process : gpu->max_reserved;
    const char *where =
        gpu->first_site.at.file ? mt_format(", first at %s", mt_site_words(&gpu->first_site)) : "";
    mt_finding finding = {&mt_stray_context_rule.kind,
                          mt_format("Rank %" PRId64 " works on GPU %u, but also holds %s on %s GPU %u%s.",
                                    gpu->rank, home->device,
                                    gpu->max_process ? mt_size_words(bytes) : "a context",
                                    owner ? mt_format("rank %" PRId64 "'s", owner->rank) : "another rank's",
                                    gpu->device, where),
                          gpu->rank, bytes, .site = gpu->first_site};
    mt_add_advice(&finding, (mt_advice){"set_device",
                                        mt_format("Call torch.cuda.set_device before any other use of CUDA, "
                                                  "and give torch.load a map_location%s.",
                                                  gpu->max_process ? mt_format(": frees %s on that card",
                                                                               mt_size_words(bytes))
                                                                   : ""),
                                        gpu->max_process ? bytes : MT_UNKNOWN, .peak = MT_UNKNOWN});
    return finding;
}

static void find_stray_contexts(mt_report *report) {
    const mt_gpus *gpus = &report->gpus;
    for (const mt_gpu *gpu = gpus->items; gpu < gpus->items + gpus->count; gpu++) {
        const mt_gpu *home = home_of(gpus, gpu);
        if (home == gpu || gpu->trainable_parameters + gpu->frozen_parameters > 0)
            continue;
        /* If the owner may be a rank that was not recorded, only GPU 0 counts, which is the default. */
        const mt_gpu *owner = owner_of(gpus, gpu);
        if (owner || (report->ranks < gpu->world_size && gpu->device == 0))
            *MT_APPEND(report->findings) = stray_finding(gpu, home, owner);
    }
}

const mt_rule mt_stray_context_rule = {{"stray_context", MT_STEADY, .is_alarm = true},
                                       .on_job = find_stray_contexts};
