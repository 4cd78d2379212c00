/* A few tensors that dwarf the rest, as logits do; or attention's scores, of which each layer has some. */
#include "report/findings/rules.h"

#include <inttypes.h>

#define LEAST_SHARE 0.25

/* A language model's loss drops one token of the logits, so sizes this close count as the same. */
#define SAME_SIZE 0.97

enum { FEW = 8, SHORTEST_SEQUENCE = 128, CHUNKS = 8 };

/* The tensors that have about the same number of elements. */
typedef struct {
    int64_t elements, bytes;
    uint64_t count;
    const mt_allocation *oldest, *widest;
    int narrowest;
} family;

static bool is_member(const family *of, const mt_allocation *allocation) {
    return allocation->follows_batch && allocation->elements <= of->elements &&
           (double)allocation->elements >= SAME_SIZE * (double)of->elements;
}

static family family_of(const mt_peak_window *window, int64_t elements) {
    family found = {elements, .narrowest = INT32_MAX};
    MT_EACH_ALLOCATION(allocation, window) {
        if (!elements || !is_member(&found, allocation))
            continue;
        found.narrowest = allocation->width < found.narrowest ? allocation->width : found.narrowest;
        if (!mt_is_at_peak(window, allocation))
            continue;
        found.bytes += allocation->bytes;
        found.oldest = found.count++ ? found.oldest : allocation;
        found.widest = found.widest && found.widest->width >= allocation->width ? found.widest : allocation;
    }
    return found;
}

static int64_t most_elements(const mt_peak_window *window, int64_t below) {
    int64_t most = 0;
    MT_EACH_ALLOCATION(allocation, window)
    if (allocation->follows_batch && mt_is_at_peak(window, allocation) && allocation->elements > most &&
        allocation->elements < below)
        most = allocation->elements;
    return most;
}

/* The side of the squares, if the tensor is a stack of large square matrices; otherwise 0. There must be more
 * than one for each sample, since hidden states may be square by chance. */
static uint64_t side_of(const mt_peak_window *window, const mt_gpu *gpu, const mt_allocation *allocation) {
    const mt_shape *shape = mt_definition(window->trace->reader, MT_SHAPE, allocation->shape);
    uint64_t count = shape->dimensions, side = count >= 3 ? shape->size[count - 1] : 0;
    uint64_t samples = gpu->ran.batch.dimensions > 1 ? gpu->ran.batch.size[0] : 1;
    return side >= SHORTEST_SEQUENCE && shape->size[count - 2] == side &&
                   (uint64_t)allocation->elements / side / side > samples
               ? side
               : 0;
}

/* Feature maps are square too, but only attention has queries, shaped [..., length, less than length]. */
static bool has_queries(const mt_peak_window *window, uint64_t length) {
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_shape *shape = mt_definition(window->trace->reader, MT_SHAPE, allocation->shape);
        uint64_t count = shape->dimensions;
        if (allocation->follows_batch && count >= 3 && shape->size[count - 2] == length &&
            shape->size[count - 1] > 1 && shape->size[count - 1] < length)
            return true;
    }
    return false;
}

static family find_scores(const mt_peak_window *window, const mt_gpu *gpu) {
    const mt_allocation *largest = NULL;
    MT_EACH_ALLOCATION(allocation, window)
    if (allocation->follows_batch && mt_is_at_peak(window, allocation) && side_of(window, gpu, allocation) &&
        (!largest || allocation->elements > largest->elements))
        largest = allocation;
    return family_of(window,
                     largest && has_queries(window, side_of(window, gpu, largest)) ? largest->elements : 0);
}

static family find_giants(const mt_peak_window *window) {
    family giants = family_of(window, most_elements(window, INT64_MAX));
    int64_t next = most_elements(window, (int64_t)(SAME_SIZE * (double)giants.elements));
    return giants.count <= FEW && giants.elements >= 2 * next && giants.oldest &&
                   giants.oldest->role != MT_INPUTS
               ? giants
               : (family){0};
}

static mt_advice advise_fused_attention(const mt_peak_window *window, const family *scores) {
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window)
    if (is_member(scores, allocation))
        mt_try_size(&what_if, allocation, 0);
    return mt_advice_from(&what_if, "fused_attention",
                          "Use scaled_dot_product_attention, which never makes them");
}

static mt_advice advise_chunks(const mt_peak_window *window, const family *giants) {
    mt_what_if what_if = mt_begin_what_if(window);
    const mt_allocation *head = NULL;
    bool is_forward = false;
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_module_facts *module = &window->modules[allocation->module];
        if (is_member(giants, allocation)) {
            mt_try_size(&what_if, allocation, allocation->bytes / CHUNKS);
            head = module->is_trainable && !head ? module->weight : head;
            is_forward |= allocation->birth->phase == MT_PHASE_FORWARD;
        }
    }
    /* With chunks, the gradient of the layer that makes these tensors exists from the first chunk on. */
    MT_EACH_ALLOCATION(allocation, window)
    if (head && allocation->role == MT_GRADIENTS && allocation->module == head->module &&
        allocation->birth->phase == MT_PHASE_BACKWARD)
        mt_try_adding(&what_if, allocation->birth->start, allocation->born + 1, allocation->bytes);
    mt_advice advice = mt_advice_from(
        &what_if, "chunking", mt_format("Compute them and the loss in %d checkpointed chunks", CHUNKS));
    return is_forward ? advice : (mt_advice){0};
}

static bool is_known_to_grow(const mt_gpu *gpu, const mt_site *site) {
    for (size_t i = 0; i < gpu->findings.count; i++)
        if (gpu->findings.items[i].kind == &mt_growth_rule.kind &&
            memcmp(&gpu->findings.items[i].site, site, sizeof *site) == 0)
            return true;
    return false;
}

static void find_large_tensor(const mt_peak_window *window, mt_gpu *gpu) {
    family scores = find_scores(window, gpu), giants = find_giants(window);
    bool are_scores = scores.bytes >= giants.bytes;
    const family *of = are_scores ? &scores : &giants;
    if (!of->widest || !mt_matters(window, gpu, of->bytes, LEAST_SHARE))
        return;
    mt_tensor_kind kind = mt_kind_of_allocation(window, of->widest);
    mt_site site = mt_site_of_allocation(window, of->widest);
    if (is_known_to_grow(gpu, &site))
        return;
    const char *remark = are_scores ? " They have the shape of attention scores."
                         : of->narrowest == 2 && of->widest->width == 4 ? " A cast from 16 bits doubled them."
                                                                        : "";
    const char *text =
        mt_format("%s %s %s, from %s.%s",
                  of->count == 1 ? "One tensor of" : mt_format("%" PRIu64 " tensors like", of->count),
                  mt_shape_words(&kind),
                  mt_format("take%s %s", of->count == 1 ? "s" : "", mt_share_of_peak(window, of->bytes)),
                  mt_site_words(&site), remark);
    mt_finding *finding = mt_add_finding(window, gpu, &mt_large_tensor_rule, of->bytes, of->widest, text);
    mt_offer(window, finding, are_scores ? advise_fused_attention(window, of) : advise_chunks(window, of));
    mt_offer(window, finding, mt_advise_smaller_batch(window, gpu));
}

const mt_rule mt_large_tensor_rule = {{"large_tensor", MT_STEADY, .is_alarm = false},
                                      .on_gpu = find_large_tensor};
