#include "report/model/finding.h"

#include "base/text.h"

static bool goes_before(const mt_advice *advice, const mt_advice *other) {
    return !advice->is_futile && (other->is_futile || advice->saves > other->saves);
}

void mt_add_advice(mt_finding *finding, mt_advice advice) {
    if (!advice.text || finding->advice_count == MT_MOST_ADVICE)
        return;
    size_t place = finding->advice_count++;
    for (; place > 0 && goes_before(&advice, &finding->advice[place - 1]); place--)
        finding->advice[place] = finding->advice[place - 1];
    finding->advice[place] = advice;
}

void mt_append_advice(mt_finding *finding, mt_advice advice) {
    if (finding->advice_count == MT_MOST_ADVICE)
        return;
    size_t place = finding->advice_count++;
    for (; place > 0 && finding->advice[place - 1].is_futile && !advice.is_futile; place--)
        finding->advice[place] = finding->advice[place - 1];
    finding->advice[place] = advice;
}

mt_cost mt_cost_of(const mt_advice *advice) {
    static const char *const kinds[] = {
        [MT_COSTS_TIME] =
            " checkpointing slices tiling chunking collect no_foreach keep_on_cpu precompute vae_slicing "
            "offload_optimizer offload_activations smaller_eval_batch limit_cudnn_workspace "
            "no_cudnn_benchmark no_cast_cache no_cuda_graphs fewer_streams wait_for_stream ",
        [MT_COSTS_RESULT] = " mixed_precision 8_bit_optimizer lora 4_bit_weights 8_bit_weights quantization "
                            "half_precision shorter_sequence float32 limit_length narrow_adapters no_upcast "
                            "fewer_rows sparse_gradient reduce_logits ",
        [MT_COSTS_GPUS] = " sharding more_ranks "};
    /* Only accumulation keeps the result of a larger batch. */
    if (strcmp(advice->kind, "smaller_batch") == 0)
        return advice->setting ? MT_COSTS_TIME : MT_COSTS_RESULT;
    for (mt_cost cost = MT_COSTS_TIME; cost <= MT_COSTS_GPUS; cost++)
        if (strstr(kinds[cost], mt_format(" %s ", advice->kind)))
            return cost;
    return MT_COSTS_NOTHING;
}

const char *mt_cost_name(mt_cost cost) {
    return (const char *const[]){"nothing", "time", "result", "gpus"}[cost];
}

const char *mt_text_with_cost(const mt_advice *advice) {
    static const char *const sentences[] = {"", " It costs time.", " It changes the result.", ""};
    return advice->is_futile ? advice->text : mt_format("%s%s", advice->text, sentences[mt_cost_of(advice)]);
}

bool mt_is_kind_in_plans(const char *kind) {
    return strstr(
        " precompute vae_slicing lora 4_bit_weights 8_bit_weights mixed_precision fused_loss "
        "shorter_sequence "
        "smaller_batch fused_optimizer 8_bit_optimizer offload_optimizer checkpointing offload_activations "
        "sharding more_ranks reduce_logits smaller_eval_batch expandable_segments ",
        mt_format(" %s ", kind));
}

mt_advice mt_expandable_segments(int64_t peak) {
    const char *action = "Set " MT_EXPANDABLE_SETTING;
    return (mt_advice){"expandable_segments",
                       mt_format("%s, so that little is lost between tensors.", action),
                       0,
                       peak,
                       .setting = MT_EXPANDABLE_SETTING,
                       .action = action};
}
