/* Libraries' classes that collect tensors, and how to make each stop. */
#include "report/findings/waste/waste.h"

static const struct {
    const char *class; /* a part of its qualified name */
    mt_cure cure;
} collectors[] = {
    {"accelerate.accelerator.",
     {"free_memory",
      "Call accelerator.free_memory() before each new model, since it lists all that it has prepared",
      "accelerator.free_memory()"}},
    {"torchmetrics.",
     {"metric_on_cpu",
      "This metric stores every input. Give it compute_on_cpu=True, or thresholds if it takes them, and call "
      ".reset() after each epoch",
      "compute_on_cpu=True"}},
    {".loops.prediction_loop.",
     {"no_predictions",
      "Pass return_predictions=False to trainer.predict and write them with a BasePredictionWriter, or "
      "return "
      ".cpu() tensors from predict_step",
      "return_predictions=False"}},
    {"transformers.trainer_pt_utils.",
     {"keep_on_cpu",
      "Shrink the logits with preprocess_logits_for_metrics, or set eval_accumulation_steps=1, which moves "
      "them "
      "all to RAM",
      "eval_accumulation_steps=1"}},
};

mt_cure mt_cure_of_collector(const char *class) {
    for (size_t i = 0; class && i < sizeof collectors / sizeof *collectors; i++)
        if (strstr(class, collectors[i].class))
            return collectors[i].cure;
    return (mt_cure){0};
}
