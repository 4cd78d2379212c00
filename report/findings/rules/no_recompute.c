/* Activations take much of the peak, and no gradient checkpointing ran. */
#include "report/findings/plans/plans.h"
#include "report/findings/rules.h"
#include "report/query/symbols/sites.h"

#define LEAST_SHARE 0.4

enum { SHORTEST_PADDED = 512, ROUND_LENGTH = 128 };

static bool is_saved(const mt_allocation *allocation) {
    return mt_is_activation(allocation) && !allocation->is_unused_graph && !allocation->is_explained;
}

/* What earlier steps left behind is a leak, which checkpoints would not cure. */
static int64_t saved_in_step(const mt_peak_window *window) {
    int64_t bytes = 0;
    uint64_t step = mt_span_at(window->timeline, window->peak_at)->step;
    MT_EACH_ALLOCATION(allocation, window)
        bytes += is_saved(allocation) && mt_is_at_peak(window, allocation) && allocation->birth->step == step
                     ? allocation->bytes
                     : 0;
    return bytes;
}

/* Texts do not happen to be of such a round length, so they were padded or packed to it. */
static mt_advice advise_less_padding(const mt_tensor_kind *batch) {
    bool are_tokens = batch->dimensions == 2 && batch->dtype && mt_starts_with(batch->dtype, "int");
    if (!are_tokens || batch->size[1] < SHORTEST_PADDED || batch->size[1] % ROUND_LENGTH != 0)
        return (mt_advice){0};
    return mt_advice_in_words("less_padding", mt_format("If short texts are padded to %" PRIu64
                                                        " tokens, pad only to the longest in each batch.",
                                                        batch->size[1]));
}

/* Whether a backward pass freed anything that was made under the same call of the model. */
static bool is_line_consumed(const mt_peak_window *window, const mt_allocation *allocation) {
    const mt_reader *reader = window->trace->reader;
    mt_frame own = mt_calling_site_of(reader, allocation->context->facts).at;
    for (uint64_t id = 1; id < mt_context_count(window->query); id++) {
        if (!window->statistics[id].is_consumed)
            continue;
        mt_frame other = mt_calling_site_of(reader, window->trace->contexts[id].facts).at;
        if (other.file == own.file && other.line == own.line)
            return true;
    }
    return false;
}

static void find_no_recompute(const mt_peak_window *window, mt_gpu *gpu) {
    bool trains = window->has_backward || window->died_of_oom;
    /* A job that died in its first forward pass may have checkpoints, and has not yet recomputed. Compiled
     * layers that are checkpointed one by one show it too. */
    bool is_compiled = gpu->recomputed == MT_UNKNOWN;
    if (gpu->recomputed == true || !trains ||
        ((is_compiled || !window->has_backward) && mt_has_checkpoints(window)) ||
        !mt_matters(window, gpu, saved_in_step(window), LEAST_SHARE))
        return;
    mt_portion saved = mt_portion_of_peak(window, is_saved);
    /* In a snapshot, an evaluation looks the same but for this. */
    if (gpu->snapshot && !is_line_consumed(window, saved.example))
        return;
    mt_site site = mt_site_of_allocation(window, saved.example);
    const char *asked = mt_property(window->trace->reader, MT_ASKS_FOR_CHECKPOINTS);
    bool is_in_eval = asked && strcmp(asked, MT_ASKS_IN_EVAL) == 0;
    mt_advice advice = mt_advise_checkpointing(
        window, is_in_eval ? "Call .train() on that model, even if it is frozen" : NULL);
    if (is_compiled && !mt_is_worth_it(window, &advice))
        return;
    const char *text = mt_format("Activations take %s, and no checkpointing ran, %s. The most are from %s.",
                                 mt_share_of_peak(window, saved.bytes),
                                 is_in_eval    ? "because the model that has it turned on is in eval mode"
                                 : is_compiled ? "unless the compiler hides it"
                                               : "whatever the settings say",
                                 mt_site_words(&site));
    mt_finding *finding =
        mt_add_finding(window, gpu, &mt_no_recompute_rule, saved.bytes, saved.example, text);
    advice.setting = is_in_eval ? "model.train()" : advice.setting;
    if (gpu->snapshot) { /* It shows no layers or shapes, from which to predict a saving. */
        mt_add_advice(finding, mt_advice_in_words("checkpointing",
                                                  "Turn on gradient checkpointing, or use a smaller batch."));
        return;
    }
    mt_offer(window, finding, advice);
    mt_offer(window, finding, mt_advise_smaller_batch(window, gpu));
    mt_add_advice(finding, advise_less_padding(&gpu->ran.batch));
    MT_OFFER_CHANGES(window, gpu, finding, MT_MIXED_PRECISION, MT_OFFLOAD_ACTIVATIONS, MT_SHORTER_SEQUENCE);
}

const mt_rule mt_no_recompute_rule = {{"no_recompute", MT_STEADY, .is_alarm = false},
                                      .on_gpu = find_no_recompute};
