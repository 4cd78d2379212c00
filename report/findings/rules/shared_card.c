/* An OOM that other processes on the card caused. */
#include "report/findings/rules.h"

/* The contexts of a job's other ranks take less than this part, and have a finding of their own. */
enum { CARD_IN_LEAST_SHARE = 5 };

static void find_shared_card(mt_gpu *gpu, const mt_oom *oom) {
    const mt_moment *moment = &gpu->at_last_oom;
    int64_t others = moment->other_processes, lacking = oom->request - moment->card_free;
    if (moment->card_free == MT_UNKNOWN || gpu->capacity <= 0 ||
        others < gpu->capacity / CARD_IN_LEAST_SHARE || lacking <= 0 || lacking > others)
        return;
    const char *text = mt_format("Other processes held %s of the card, and the request lacked only %s.",
                                 mt_size_words(others), mt_size_words(lacking));
    mt_finding finding = {&mt_shared_card_rule.kind, text, gpu->rank, others, .site = oom->site};
    mt_add_advice(&finding, mt_advice_in_words("own_card",
                                               "Find them with nvidia-smi and end them, or give each process "
                                               "a GPU of its own with CUDA_VISIBLE_DEVICES."));
    *MT_APPEND(gpu->findings) = finding;
}

const mt_rule mt_shared_card_rule = {{"shared_card", MT_CAUSE_OF_FATAL, .is_alarm = true},
                                     .on_last_oom = find_shared_card};
