#include "report/query/verdicts/lone_rank.h"

void mt_explain_lone_rank(mt_verdict *verdict) {
    if (verdict->world_size <= 1)
        return;
    const mt_job_status *status = &verdict->worst->status;
    if (!status->is_lone_rank) {
        *MT_APPEND(verdict->warnings) =
            "The job made no process group, so --world-size divided nothing among the GPUs. Wrap the model "
            "in FSDP or DeepSpeed, which start with init_process_group().";
        return;
    }
    verdict->covered.sentence = mt_format("One rank of %" PRId64 " was run: rank 0. %s", verdict->world_size,
                                          verdict->covered.sentence);
    if (status->has_stages)
        *MT_APPEND(verdict->warnings) =
            "Its ranks send to one another, as in a pipeline, and only the first was tried. The last stage "
            "has the loss and may need more. To try all, use --gpus and torchrun in place of --world-size.";
}

void mt_explain_lone_failure(mt_verdict *verdict) {
    if (verdict->world_size > 1 && verdict->worst->status.is_lone_rank && verdict->failure)
        verdict->failure = mt_format("%s If it needs an answer from another rank, use --gpus and torchrun in "
                                     "place of --world-size.",
                                     verdict->failure);
}
