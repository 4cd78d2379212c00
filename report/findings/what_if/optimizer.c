#include "report/findings/what_if/advice.h"

#include "report/query/modules.h"

/* bitsandbytes leaves smaller tensors in 32 bits, and keeps one float for each block of the rest. */
enum { SMALLEST_QUANTISED = 4096, QUANTISED_BLOCK = 256 };

/* An update that goes one tensor at a time has a result and its operand live at once. */
enum { COPIES_IN_SINGLE_UPDATE = 2 };

static bool is_one_of(const char *name, const char *const *names) {
    while (name && *names && strcmp(name, *names) != 0)
        names++;
    return name && *names;
}

static bool does_framework_own_optimizer(const mt_configuration *ran) {
    for (mt_framework framework = 0; framework < MT_FRAMEWORKS; framework++)
        if (ran->frameworks >> framework & 1 && mt_frameworks[framework].owns_optimizer)
            return true;
    return false;
}

static mt_what_if without_scratch(const mt_peak_window *window, int64_t *largest) {
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window) {
        if (!mt_is_optimizer_scratch(allocation))
            continue;
        mt_try_size(&what_if, allocation, 0);
        *largest = mt_higher(*largest, allocation->is_oom ? window->request : allocation->bytes);
    }
    return what_if;
}

mt_advice mt_advise_leaner_update(const mt_peak_window *window, const mt_gpu *gpu) {
    const mt_configuration *ran = &gpu->ran;
    bool can_fuse = is_one_of(ran->optimizer, (const char *const[]){"Adam", "AdamW", "SGD", NULL});
    if (!ran->update || !ran->optimizer || (!can_fuse && strcmp(ran->update, "foreach") != 0))
        return (mt_advice){0};
    int64_t largest = 0;
    mt_what_if what_if = without_scratch(window, &largest);
    if (can_fuse)
        return mt_advice_from(&what_if, "fused_optimizer",
                              mt_format("Pass fused=True to %s", ran->optimizer));
    const mt_span *latest = NULL;
    MT_EACH_ALLOCATION(allocation, window) {
        if (mt_is_optimizer_scratch(allocation) && allocation->birth != latest) {
            latest = allocation->birth;
            mt_try_adding(&what_if, allocation->since, latest->end, COPIES_IN_SINGLE_UPDATE * largest);
        }
    }
    return mt_advice_from(&what_if, "no_foreach", mt_format("Pass foreach=False to %s", ran->optimizer));
}

bool mt_can_use_8_bit_optimizer(const mt_gpu *gpu) {
    const mt_configuration *ran = &gpu->ran;
    return is_one_of(ran->optimizer, (const char *const[]){"Adam", "AdamW", NULL}) && !mt_is_cpu(gpu) &&
           !ran->sharded && !does_framework_own_optimizer(ran) &&
           mt_bits_of(ran->dtypes[MT_OPTIMIZER_STATE]) > 8;
}

int64_t mt_size_in_8_bits(const mt_peak_window *window, const mt_allocation *state) {
    /* Trainer asks for 32 bits for embeddings. */
    if (state->module && mt_has_run(window, "transformers/trainer.py") &&
        strcmp(mt_class_of(window->trace->reader, state->module), "Embedding") == 0)
        return state->elements * (int64_t)sizeof(float);
    return state->elements < SMALLEST_QUANTISED
               ? state->bytes
               : state->elements + state->elements / QUANTISED_BLOCK * (int64_t)sizeof(float);
}

mt_advice mt_advise_8_bit_optimizer(const mt_peak_window *window, const mt_gpu *gpu) {
    if (!mt_can_use_8_bit_optimizer(gpu))
        return (mt_advice){0};
    mt_what_if what_if = without_scratch(window, &(int64_t){0});
    MT_EACH_ALLOCATION(allocation, window)
        if (allocation->role == MT_OPTIMIZER_STATE)
            mt_try_size(&what_if, allocation, mt_size_in_8_bits(window, allocation));
    return mt_advice_from(&what_if, "8_bit_optimizer",
                          mt_format("Use bitsandbytes' %s8bit", gpu->ran.optimizer));
}
