#include "report/render/sentences.h"

#include "report/model/host.h"
#include "report/model/settings.h"

enum { FAILURES_SHOWN = 3 };

/* Libraries try calls that they expect to fail, so under PyTorch these are left to the JSON. */
static void add_failed_calls(mt_caveats *caveats, const mt_gpu *gpu) {
    for (size_t i = 0; !gpu->has_allocator && i < gpu->failed_calls.count && i < FAILURES_SHOWN; i++) {
        const mt_failed_call *call = &gpu->failed_calls.items[i];
        MT_APPEND(*caveats)->text =
            mt_format("%s of %s failed with CUDA error %" PRIu64 " at %s%s.", call->call,
                      mt_size_words((int64_t)call->request), call->error, mt_location_words(&call->site.at),
                      call->count > 1 ? mt_format(", %" PRIu64 " times", call->count) : "");
    }
}

static const char *attach_sentence(const mt_gpu *gpu) {
    if (mt_is_cpu(gpu))
        return "CPU tensors that are older than the recording are not counted.";
    if (gpu->is_of_block)
        return mt_format("%s of the tensors are older than the recording, and have roles but no lines.",
                         mt_size_words(gpu->moment.older));
    if (!gpu->has_allocator)
        return "Recorded from an attach: all that is older counts as context.";
    return mt_format("Recorded from an attach: %s of the tensors are older, and have roles but no lines. "
                     "Libraries' older memory counts as context.",
                     mt_size_words(gpu->moment.older));
}

static const char *abridgement_sentence(const mt_gpu *gpu) {
    const char *kept = gpu->steps > 0 ? mt_format("steps %s", mt_step_ranges_words(&gpu->kept_steps))
                                      : "its start, its peak and its end";
    return mt_format("The trace reached its size limit. It has %s in detail, and a summary of the rest.",
                     kept);
}

const char *mt_attempts_sentence(const mt_report *report) {
    int64_t earlier = report->coverage.earlier_attempts;
    return mt_format("torchrun restarted the job: this is attempt %" PRId64
                     ", and the %s left out. To read one, name its trace.",
                     earlier + 1, earlier == 1 ? "earlier attempt is" : "earlier attempts are");
}

mt_caveats mt_caveats_of(const mt_report *report, const mt_gpu *gpu) {
    mt_caveats caveats = {0};
    if (gpu->is_attached && (!gpu->is_of_block || gpu->moment.older > 0 || mt_is_cpu(gpu)))
        MT_APPEND(caveats)->text = attach_sentence(gpu);
    if (gpu->is_abridged)
        MT_APPEND(caveats)->text = abridgement_sentence(gpu);
    if (gpu->lacks_details)
        MT_APPEND(caveats)->text =
            "The job kept making new stacks, shapes or names, so later ones were left out. "
            "A larger --max-size has room for more.";
    add_failed_calls(&caveats, gpu);
    MT_EACH(spot, gpu->unseen)
        MT_APPEND(caveats)->text = spot->text;
    if (gpu->lost_events > 0)
        *MT_APPEND(caveats) =
            (mt_caveat){mt_format("%" PRIu64 " events could not be recorded, so these figures may be low.",
                                  gpu->lost_events),
                        true};
    else if (gpu->ended == MT_STILL_RUNNING && !gpu->was_detached)
        MT_APPEND(caveats)->text = "The job is still running: this is the run so far.";
    else if (gpu->ended == MT_ENDED_STOPPED && !gpu->was_detached)
        MT_APPEND(caveats)->text = "This process was stopped, by its launcher or after a peer had failed.";
    else if (gpu->ended == MT_ENDED_UNKNOWN && !gpu->was_detached)
        MT_APPEND(caveats)->text =
            "No clean exit was recorded: the process was killed, or is running on another host.";
    else if (gpu->exit_status > 0 && !mt_died_of_oom(gpu))
        MT_APPEND(caveats)->text =
            mt_format("This process exited with status %" PRId64 ".", gpu->exit_status);
    if (report->coverage.earlier_attempts > 0)
        MT_APPEND(caveats)->text = mt_attempts_sentence(report);
    if (report->coverage.lacks_workers)
        MT_APPEND(caveats)->text =
            "The job had so many workers that the traces of some were removed, those with the smallest "
            "tensors first. The host's total still counts them, but their tensors are not listed.";
    if (report->coverage.lost_preload)
        MT_APPEND(caveats)->text =
            mt_format("Part of the job is not here: %s", report->coverage.lost_preload);
    if (gpu->status.is_lone_rank && gpu->world_size > 1)
        MT_APPEND(caveats)->text =
            mt_format("Rank 0 was run alone, and stands for all %" PRId64 ".", gpu->world_size);
    else if (report->ranks < gpu->world_size && !report->is_of_one_rank && !gpu->is_attached)
        MT_APPEND(caveats)->text = mt_format("This run has %" PRId64 " of the job's %" PRId64
                                             " ranks. The rest were dormant, or recorded elsewhere.",
                                             report->ranks, gpu->world_size);
    if (report->has_repeated_rank)
        MT_APPEND(caveats)->text =
            mt_format("Several processes have the same rank and GPU, so this folder may hold "
                      "more than one job. This is pid %" PRId64 ".",
                      gpu->pid);
    return caveats;
}

const char *mt_title_of(const mt_gpu *gpu) {
    return mt_lacks_history(gpu) ? "At the snapshot" : mt_moment_title(gpu->moment.name);
}

const char *mt_moment_title(const char *name) {
    return strcmp(name, "peak") == 0      ? "Peak"
           : strcmp(name, "steady") == 0  ? "Steady peak"
           : strcmp(name, "fullest") == 0 ? "Tensors when the card was fullest"
                                          : mt_format("At %s", name);
}

const char *mt_fullest_headline(const mt_report *report, const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->fullest;
    int64_t held =
        moment->has_process ? moment->process : moment->allocated + moment->cache + moment->libraries;
    return mt_format("Fullest: %s%s on %s", mt_size_words(held),
                     gpu->lacks_passes ? ""
                                       : mt_format(" in %s,", mt_when_words(moment->step, moment->phase)),
                     mt_device_words(report, gpu));
}

const char *mt_fullest_sentence(const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->fullest;
    const char *whose = "", *libraries = "";
    if (mt_is_cache_divided(&moment->cache_groups)) {
        const mt_cache_group *largest = moment->cache_groups.items;
        whose = mt_format(" Of the cache, %s is %s.", mt_size_words(largest->bytes), mt_cache_words(largest));
    }
    if (moment->libraries > moment->cache / 10)
        libraries = mt_format(" Libraries held %s.", mt_size_words(moment->libraries));
    return mt_format("PyTorch had reserved %s: %s of tensors, and %s of cache for later ones.%s%s",
                     mt_size_words(moment->allocated + moment->cache), mt_size_words(moment->allocated),
                     mt_size_words(moment->cache), whose, libraries);
}

const char *mt_device_words(const mt_report *report, const mt_gpu *gpu) {
    const char *device = mt_device_name(gpu);
    if (gpu->name && gpu->capacity != MT_UNKNOWN)
        device = mt_format("%s (%s, %s)", device, gpu->name, mt_size_words(gpu->capacity));
    bool is_one_of_many = report->gpus.count > 1 || gpu->world_size > 1 || gpu->rank > 0;
    return is_one_of_many ? mt_format("rank %" PRId64 ", %s", gpu->rank, device) : device;
}

const char *mt_training_words(const mt_gpu *gpu) {
    if (gpu->trainable_parameters == MT_UNKNOWN)
        return NULL;
    int64_t here = gpu->trainable_parameters + gpu->frozen_parameters;
    const char *all = mt_count_words(here);
    const char *others = gpu->offloaded_parameters > here / 100
                             ? mt_format(" on this GPU, with %s more on the CPU or on disk",
                                         mt_count_words(gpu->offloaded_parameters))
                             : NULL;
    if (gpu->step_source != MT_STEPS_BY_OPTIMIZER && gpu->step_source != MT_STEPS_BY_BACKWARD)
        return mt_format("%s parameters%s", all, others ? others : "");
    const char *recomputation = gpu->recomputed == MT_UNKNOWN ? "compiled"
                                : gpu->recomputed             ? "activations recomputed"
                                                              : "no recomputation";
    return mt_format(
        "trains %s %s parameters%s, %s",
        gpu->frozen_parameters ? mt_format("%s of", mt_count_words(gpu->trainable_parameters)) : "all", all,
        others                 ? others
        : gpu->world_size <= 1 ? ""
        : mt_is_cpu(gpu)       ? " on this rank"
                               : " on this GPU",
        recomputation);
}

const char *mt_facts_sentence(const mt_gpu *gpu) {
    static const char *const counted[] = {[MT_STEPS_BY_OPTIMIZER] = "",
                                          [MT_STEPS_BY_BACKWARD] = " (counted by backward passes)",
                                          [MT_STEPS_BY_MODULE] = " (counted by module calls)"};
    if (mt_lacks_history(gpu))
        return "A PyTorch snapshot with no history.";
    const char *facts =
        mt_format("%" PRId64 " allocation%s", gpu->allocations, gpu->allocations == 1 ? "" : "s");
    if (gpu->step_source != MT_NO_STEPS)
        facts = mt_format("%" PRIu64 " step%s%s, %s", gpu->steps, gpu->steps == 1 ? "" : "s",
                          counted[gpu->step_source], facts);
    if (gpu->snapshot)
        return mt_format("A PyTorch snapshot of %s.", facts);
    const char *training = mt_training_words(gpu);
    return training ? mt_format("%s; %s.", facts, training) : mt_format("%s.", facts);
}

const char *mt_settings_sentence(const mt_gpu *gpu) {
    mt_settings settings = mt_settings_of(gpu);
    const char *list = "";
    MT_EACH(setting, settings)
        list = setting->brief ? mt_listed(list, setting->brief) : list;
    free(settings.items);
    return *list ? mt_format("Ran with %s.", list) : NULL;
}

const char *mt_differences_sentence(const mt_diff *diff) {
    const char *list = "";
    MT_EACH(each, diff->differences) {
        list = mt_format("%s%s%s, from %s to %s", list, *list ? "; " : "", each->name, each->a, each->b);
    }
    return *list ? mt_format("What ran differently: %s.", list) : NULL;
}

const char *mt_finding_sentence(const mt_report *report, const mt_finding *finding) {
    const mt_gpu *gpu = finding->gpu;
    return gpu && report->gpus.count > 1 && (gpu != report->lead || finding->kind->is_of_last_oom)
               ? mt_format("Rank %" PRId64 ", %s. %s", gpu->rank, mt_device_name(gpu), finding->text)
               : finding->text;
}

const char *mt_host_headline(const mt_report *report) {
    const mt_host *host = report->host;
    const char *when =
        report->lead->has_allocator ? mt_format(" in %s", mt_when_words(host->step, host->phase)) : "";
    return mt_format("Host RAM peak: %s%s%s%s", host->is_lower_bound ? "at least " : "",
                     mt_size_words(host->peak.total),
                     host->peak.limit > 0 ? mt_format(" of %s", mt_size_words(host->peak.limit)) : "", when);
}

const char *mt_startup_sentence(const mt_host *host) {
    if (host->steady == MT_UNKNOWN)
        return NULL;
    return mt_format("Start-up peaked at %s, and the steady state at %s.", mt_size_words(host->startup),
                     mt_size_words(host->steady));
}

const char *mt_cache_sentence(const mt_host *host) {
    const mt_host_figures *peak = &host->peak;
    return mt_format("Of %s in buff/cache, %s is files and can be dropped; %s is shared memory and cannot.",
                     mt_size_words(peak->page_cache + peak->shared_cache), mt_size_words(peak->page_cache),
                     mt_size_words(peak->shared_cache));
}

const char *mt_host_tensors_sentence(const mt_host *host) {
    static const char *const kinds[MT_HOST_KINDS] = {NULL, "shared", "pinned", "in mapped files"};
    const mt_host_tensors *tensors = &host->tensors;
    const char *parts = "";
    for (mt_host_kind kind = MT_HOST_SHARED; kind < MT_HOST_KINDS; kind++)
        if (tensors->kinds[kind] > 0)
            parts = mt_listed(
                parts, mt_format("%s %s%s", mt_size_words(tensors->kinds[kind]), kinds[kind],
                                 kind == MT_HOST_SHARED && tensors->queued
                                     ? mt_format(" (%s in prefetch queues)", mt_size_words(tensors->queued))
                                     : ""));
    return mt_format("Tensors of %s or more hold %s%s%s.", mt_size_words(host->threshold),
                     mt_size_words(tensors->bytes), *parts ? ": " : "", parts);
}
