/* The changes that people make so that a job fits. Any set of them can be predicted together. */
#pragma once

#include "report/findings/what_if/advice.h"

/* In the order in which they are applied. */
typedef enum {
    MT_PRECOMPUTE,
    MT_REDUCE_LOGITS,
    MT_SMALLER_EVAL_BATCH,
    MT_VAE_SLICING,
    MT_LORA,
    MT_4_BIT_WEIGHTS,
    MT_8_BIT_WEIGHTS,
    MT_MIXED_PRECISION,
    MT_FUSED_LOSS,
    MT_SHORTER_SEQUENCE,
    MT_SMALLER_BATCH,
    MT_FUSED_OPTIMIZER,
    MT_8_BIT_OPTIMIZER,
    MT_OFFLOAD_OPTIMIZER,
    MT_CHECKPOINTING,
    MT_OFFLOAD_ACTIVATIONS,
    MT_SHARDING,
    MT_CHANGES,
} mt_change;

/* By change: 0 if it is not made; else the new batch, length or number of GPUs, or 1. */
typedef struct {
    int64_t values[MT_CHANGES];
} mt_recipe;

/* What changes need to know of the job, worked out once. */
typedef struct {
    const mt_peak_window *window;
    const mt_gpu *gpu;
    int64_t batch, length, vocabulary; /* as the user sets them; 0 if unknown */
    int64_t adapter_elements;          /* that LoRA would add */
    int64_t largest_in_layer;          /* the elements of the layers' largest matrix */
    int64_t widest_in_layer;           /* and the longest side of any */
    bool has_fused_loss;               /* Liger has one for its model */
    uint8_t *traits;                   /* by context */
} mt_job;

/* A context's traits. */
enum {
    MT_STAYS_WIDE = 1,
    MT_IS_OF_VAE = 2,
    MT_IS_OF_EVALUATION = 4,
    MT_GATHERS_LOGITS = 8,
    MT_IS_OF_ADAPTER = 16,
    MT_RESERVES_FOR_WEIGHTS = 32
};

mt_job mt_study_job(const mt_peak_window *window, const mt_gpu *gpu);
void mt_job_free(mt_job *job);

/* Trainer has a setting of its own for the evaluation's batch. Elsewhere, no batch is to be above the new
 * one. */
bool mt_cuts_evaluation(const mt_job *job, int64_t batch);

const char *mt_kind_of_change(mt_change change);

/* How much a change upsets the job, against the others. */
int mt_disruption_of(mt_change change);

/* Whether the trace shows that it can be made, beside the recipe's other changes. */
bool mt_can_change(const mt_job *job, const mt_recipe *recipe, mt_change change);

typedef struct {
    mt_peak peak;
    int64_t ram;         /* that the changes move to the host */
    int64_t model_state; /* the part of the peak that stays from step to step */
} mt_prediction;

mt_prediction mt_predict(const mt_job *job, const mt_recipe *recipe);

/* One of the recipe's changes in words, with the figures of them all. */
mt_advice mt_advise_change(const mt_job *job, const mt_recipe *recipe, mt_change change);
