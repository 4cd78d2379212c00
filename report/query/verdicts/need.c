/* How much a job needs: what its allocator counted, and what must be estimated. */
#include "report/query/verdicts/evidence.h"

#include "report/model/host.h"

/* NCCL's channels vary with its release and the machine's links, and so do its buffers. */
enum { LIBRARIES_IN_ERROR = 2 };

/* Where the host shares the card's memory, its system takes between none and this. */
#define MOST_FOR_SYSTEM (INT64_C(6) << 30)

static int64_t need_of(const mt_gpu *gpu) {
    return gpu->max_allocated + gpu->moment.libraries + gpu->moment.context;
}

static const mt_gpu *worst_of(const mt_report *report) {
    const mt_gpu *worst = NULL;
    MT_EACH(gpu, report->gpus)
        worst = !worst || need_of(gpu) > need_of(worst) ? gpu : worst;
    return worst;
}

static void add_estimate(mt_verdict *verdict, mt_estimate estimate) {
    if (estimate.most <= 0)
        return;
    *MT_APPEND(verdict->estimates) = estimate;
    verdict->estimated += estimate.bytes;
    verdict->needs += estimate.bytes;
    verdict->least += estimate.least;
    verdict->most += estimate.most;
}

/* The peaks of what was measured and of what was left hollow are taken to coincide. */
static int64_t host_need_of(const mt_report *report) {
    if (!report->host)
        return MT_UNKNOWN;
    int64_t bytes = report->host->peak.total;
    mt_keys processes = {0};
    MT_EACH(gpu, report->gpus)
        if (mt_is_new_key(&processes, &gpu->pid, sizeof gpu->pid))
            bytes += mt_higher(gpu->status.hollow, 0);
    mt_keys_free(&processes);
    return bytes;
}

static void add_shared_memory(mt_verdict *verdict) {
    int64_t ram = mt_higher(verdict->host_needs, 0), paged = verdict->worst->managed;
    add_estimate(verdict,
                 (mt_estimate){"the job's RAM", "which comes from the same memory", ram, ram / 2, ram});
    add_estimate(verdict, (mt_estimate){"paged state", "which has nowhere else to go", paged, paged, paged});
    add_estimate(verdict, (mt_estimate){"the system", "with its desktop and services", MOST_FOR_SYSTEM / 2, 0,
                                        MOST_FOR_SYSTEM});
}

void mt_count_need(mt_verdict *verdict) {
    const mt_gpu *worst = verdict->worst = worst_of(verdict->report);
    if (!worst)
        return;
    const mt_moment *moment = &worst->moment;
    const mt_card *card = &verdict->card;
    verdict->needs = verdict->least = verdict->most = worst->max_allocated;
    verdict->estimated = 0;
    verdict->host_needs = host_need_of(verdict->report);
    /* A toy capacity has a smaller context. */
    double scale = card->context > 0 ? (double)moment->context / (double)card->context : 0;
    add_estimate(verdict, (mt_estimate){"context", "with the kernels that it loads", moment->context,
                                        (int64_t)(scale * (double)card->least_context),
                                        (int64_t)(scale * (double)card->most_context)});
    int64_t error = moment->libraries / LIBRARIES_IN_ERROR;
    add_estimate(verdict, (mt_estimate){"libraries", "such as NCCL", moment->libraries,
                                        moment->libraries - error, moment->libraries + error});
    if (card->shares_host_memory)
        add_shared_memory(verdict);
    /* PyTorch falls back on an engine with no workspace. */
    MT_EACH(row, moment->sites)
        verdict->fallback +=
            row->library && strcmp(row->library, "cuDNN") == 0 ? row->roles[MT_WORKSPACE] : 0;
    verdict->least -= verdict->fallback;
    const mt_gpu *skewed = verdict->skewed ? worst_of(verdict->skewed) : NULL;
    if (skewed)
        verdict->skewed_needs = verdict->needs + mt_higher(need_of(skewed) - need_of(worst), 0);
}
