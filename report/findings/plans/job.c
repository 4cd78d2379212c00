/* What the trace shows of a job, that decides which changes it can take. */
#include "report/findings/plans/changes.h"

#include "report/findings/what_if/terms.h"
#include "report/query/modules.h"
#include "report/query/symbols/sites.h"

enum { LORA_RANK = 16, SMALLEST_VOCABULARY = 8192, SHORTEST_SEQUENCE = 256 };

/* Autocast keeps losses and norms in float32, and with those norms a transformer's residual stream. */
static uint8_t traits_of(const mt_peak_window *window, const mt_allocation *allocation,
                         bool has_wide_stream) {
    static const char *const wide[] = {"softmax",    "log_softmax", "nll_loss", "embedding", "layer_norm",
                                       "group_norm", "rms_norm",    "pow",      NULL};
    uint64_t module = allocation->context->facts->module;
    const char *class = module ? mt_class_of(window->trace->reader, module) : "";
    bool stays_wide = (strstr(class, "Norm") && !strstr(class, "BatchNorm")) ||
                      mt_has_operator(window->trace->reader, allocation->context->facts, wide) ||
                      (has_wide_stream && mt_is_made_by(window, allocation->context, "add"));
    bool evaluates = mt_is_made_under(window, allocation, "transformers/trainer.py", "evaluation_loop");
    bool is_of_vae = mt_is_made_under(window, allocation, "diffusers/models/autoencoders/", "");
    bool is_of_adapter = mt_is_made_under(window, allocation, "peft/tuners/lora/", "");
    if (mt_is_made_under(window, allocation, "transformers/modeling_utils.py", "caching_allocator_warmup"))
        return MT_RESERVES_FOR_WEIGHTS;
    return (stays_wide ? MT_STAYS_WIDE : 0) | (is_of_adapter ? MT_IS_OF_ADAPTER : 0) |
           (is_of_vae ? MT_IS_OF_VAE : 0) |
           (!evaluates ? 0
            : mt_is_made_under(window, allocation, "transformers/trainer.py", "prediction_step")
                ? MT_IS_OF_EVALUATION
                : MT_GATHERS_LOGITS);
}

static void add_weight(mt_job *job, const mt_allocation *weight) {
    mt_tensor_kind kind = mt_kind_of_allocation(job->window, weight);
    if (kind.dimensions != 2)
        return;
    if (job->window->modules[weight->module].layer) {
        job->adapter_elements += LORA_RANK * (int64_t)(kind.size[0] + kind.size[1]);
        job->largest_in_layer = mt_higher(job->largest_in_layer, weight->elements);
        job->widest_in_layer =
            mt_higher(job->widest_in_layer, (int64_t)mt_larger(kind.size[0], kind.size[1]));
    } else if (kind.size[0] >= SMALLEST_VOCABULARY && kind.size[0] > 2 * kind.size[1] && kind.size[1] > 1) {
        job->vocabulary = mt_higher(job->vocabulary, (int64_t)kind.size[0]);
    }
}

/* The folders of the models that Liger patches. It leaves any other as it is, without a word. */
static bool is_known_to_liger(const mt_peak_window *window) {
    static const char *const families[] = {
        "deepseek_v2",    "deepseek_v3", "deepseek_v4", "exaone4",      "falcon_h1",
        "gemma",          "gemma2",      "gemma3",      "gemma4",       "glm4",
        "glm4v",          "glm4v_moe",   "gpt_oss",     "granite",      "hunyuan_v1_dense",
        "hunyuan_v1_moe", "internvl",    "llama",       "llama4",       "llava",
        "ministral",      "mistral",     "mixtral",     "mllama",       "nemotron",
        "olmo2",          "olmo3",       "paligemma",   "phi3",         "qwen2",
        "qwen2_5_vl",     "qwen2_vl",    "qwen3",       "qwen3_5",      "qwen3_5_moe",
        "qwen3_moe",      "qwen3_next",  "qwen3_vl",    "qwen3_vl_moe", "smollm3",
        "smolvlm"};
    for (size_t i = 0; i < sizeof families / sizeof *families; i++)
        if (mt_has_run(window, mt_format(MT_TRANSFORMERS_MODELS "%s/", families[i])))
            return true;
    return false;
}

bool mt_cuts_evaluation(const mt_job *job, int64_t batch) {
    return job->window->evaluation_batch > batch && !mt_has_terms(job->window, "smaller_eval_batch", false);
}

mt_job mt_study_job(const mt_peak_window *window, const mt_gpu *gpu) {
    size_t contexts = mt_context_count(window->query);
    mt_job job = {window, gpu, .has_fused_loss = is_known_to_liger(window),
                  .traits = mt_allocate(contexts, 1)};
    const mt_tensor_kind *batch = &gpu->ran.batch;
    /* DPO feeds the chosen and the rejected texts as one batch. */
    job.batch =
        batch->dimensions > 1 ? (int64_t)batch->size[0] / (1 + mt_has_run(window, "dpo_trainer.py")) : 0;
    if (batch->dimensions == 2 && batch->dtype && mt_starts_with(batch->dtype, "int") &&
        batch->size[1] >= SHORTEST_SEQUENCE)
        job.length = (int64_t)batch->size[1];
    bool convolves = false;
    MT_EACH_ALLOCATION(allocation, window) {
        if (!mt_is_weight_of_model(window, allocation) || !mt_is_at_peak(window, allocation))
            continue;
        add_weight(&job, allocation);
        convolves |= window->modules[allocation->module].layer &&
                     mt_kind_of_allocation(window, allocation).dimensions > 2;
    }
    bool *is_known = mt_allocate(contexts, sizeof *is_known);
    MT_EACH_ALLOCATION(allocation, window) {
        uint64_t id = allocation->context->id;
        if (!is_known[id] && !mt_role_has(allocation->role, MT_IS_MODEL_STATE))
            job.traits[id] = traits_of(window, allocation, !convolves);
        is_known[id] |= !mt_role_has(allocation->role, MT_IS_MODEL_STATE);
    }
    free(is_known);
    return job;
}

void mt_job_free(mt_job *job) {
    free(job->traits);
}
