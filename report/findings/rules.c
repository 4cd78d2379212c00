#include "report/findings/rules.h"

/* A size is worth a finding if it is this many bytes or this part of the card, or if the job ran out. */
enum { NOTABLE_BYTES = 64 << 20, CARD_IN_NOTABLE_PARTS = 20 };

bool mt_matters(const mt_peak_window *window, const mt_gpu *gpu, int64_t bytes, double share) {
    return bytes > 0 && (double)bytes >= share * (double)window->peak &&
           (bytes >= NOTABLE_BYTES || window->died_of_oom ||
            (gpu->capacity > 0 && bytes >= gpu->capacity / CARD_IN_NOTABLE_PARTS));
}

const char *mt_share_of_peak(const mt_peak_window *window, int64_t bytes) {
    return mt_format("%s (%.0f%% of %s)", mt_size_words(bytes), 100 * (double)bytes / (double)window->peak,
                     window->died_of_oom ? "what it needed" : "the peak");
}

mt_finding *mt_add_finding(const mt_peak_window *window, mt_gpu *gpu, const mt_rule *rule, int64_t bytes,
                           const mt_allocation *allocation, const char *text) {
    mt_finding *finding = MT_APPEND(gpu->findings);
    *finding = (mt_finding){&rule->kind, text, gpu->rank, bytes,
                            .site = allocation ? mt_site_of_allocation(window, allocation)
                                               : (mt_site){.at.file = NULL}};
    return finding;
}

void mt_offer(const mt_peak_window *window, mt_finding *finding, mt_advice advice) {
    if (advice.is_futile || mt_is_worth_it(window, &advice))
        mt_add_advice(finding, advice);
}

mt_portion mt_portion_of_peak(const mt_peak_window *window, bool (*test)(const mt_allocation *allocation)) {
    MT_LIST(mt_portion) stacks = {0};
    mt_keys index = {0};
    mt_portion all = {0}, most = {0};
    MT_EACH_ALLOCATION(allocation, window) {
        if (!mt_is_at_peak(window, allocation) || !test(allocation))
            continue;
        const uint64_t key[] = {allocation->context->facts->python,
                                allocation->context->facts->backward_caller};
        mt_portion *own = MT_ROW(stacks, index, key);
        *own = (mt_portion){own->bytes + allocation->bytes,
                            own->example && own->example->bytes >= allocation->bytes ? own->example
                                                                                     : allocation};
        most = own->bytes > most.bytes ? *own : most;
        all = (mt_portion){all.bytes + allocation->bytes, most.example};
    }
    mt_keys_free(&index);
    free(stacks.items);
    return all;
}
