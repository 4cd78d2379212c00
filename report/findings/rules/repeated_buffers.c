/* Each layer has its own large buffer of one shape, such as a causal mask or a table of positions. */
#include "report/findings/waste/waste.h"

#include "report/query/symbols/sites.h"

enum { FEWEST_COPIES = 3 };

static bool mentions_any(const char *path, const char *const *words) {
    const char *name = path ? strrchr(path, '.') : NULL;
    while (name && *words && !strstr(name, *words))
        words++;
    return name && *words;
}

/* Layers also have tensors of one shape that differ, such as quantised weights and state. Only a name, a
 * dtype or an operator can tell that they are equal. */
static bool is_table(const mt_peak_window *window, const mt_allocation *allocation) {
    static const char *const names[] = {"mask", "causal", "tril", "triu",   "pos",   "cos",
                                        "sin",  "freq",   "rope", "rotary", "alibi", NULL};
    static const char *const operators[] = {"tril", "triu", "cos", "sin", "polar", NULL};
    if (allocation->is_explained || !allocation->shape || !mt_is_at_peak(window, allocation) ||
        (allocation->role != MT_BUFFERS && (allocation->role != MT_OTHER || allocation->birth->step > 1)) ||
        allocation->bytes < window->peak / 10000)
        return false;
    mt_holder holder = mt_holder_at(window, allocation, window->peak_at);
    if ((allocation->role != MT_BUFFERS &&
         (holder.kind != MT_HELD_BY_VARIABLE || !(holder.through & MT_THROUGH_MODULE))) ||
        mentions_any(holder.path, (const char *const[]){"weight", NULL})) /* Pruning has a mask for each. */
        return false;
    mt_tensor_kind kind = mt_kind_of_allocation(window, allocation);
    bool is_square = kind.dimensions >= 2 && kind.size[kind.dimensions - 1] == kind.size[kind.dimensions - 2];
    bool is_known = mentions_any(holder.path, names) ||
                    (is_square && (strcmp(kind.dtype, "bool") == 0 ||
                                   mentions_any(holder.path, (const char *const[]){"bias", NULL})));
    return is_known || mt_has_operator(window->trace->reader, allocation->context->facts, operators);
}

static void find_repeated_buffers(const mt_peak_window *window, mt_gpu *gpu) {
    mt_keys seen = {0};
    mt_waste waste = mt_begin_waste(window);
    MT_EACH_ALLOCATION(allocation, window) {
        if (!is_table(window, allocation))
            continue;
        /* One line may make both sines and cosines. A loop's variable may lead to the last layer's. */
        const char *path = mt_holder_at(window, allocation, window->peak_at).path;
        const char *name = path ? strrchr(path, '.') : NULL;
        const uint64_t key[] = {allocation->context->facts->python, allocation->shape,
                                name ? (uintptr_t)mt_intern(name) : 0};
        if (!mt_is_new_key(&seen, key, sizeof key))
            mt_spare_whole(&waste, allocation);
    }
    mt_keys_free(&seen);
    if (!mt_weigh_waste(&waste, gpu, MT_LEAST_WASTE) || waste.group.count + 1 < FEWEST_COPIES)
        return;
    const mt_group *group = &waste.group;
    const char *text =
        mt_format("Each layer has its own copy of a large tensor that is not a weight: %s. The %" PRIu64
                  " further copies take %s.%s",
                  group->made, group->count, mt_share_of_peak(window, group->bytes),
                  mt_holder_sentence(&group->holder));
    mt_report_waste(
        &waste, gpu, &mt_repeated_buffers_rule, text,
        (mt_cure){"share_buffer",
                  "If they are equal, as masks and tables of positions are, make one and share it between "
                  "the layers",
                  .setting = NULL});
}

const mt_rule mt_repeated_buffers_rule = {{"repeated_buffers", MT_WASTE, .is_alarm = false},
                                          .on_gpu = find_repeated_buffers};
