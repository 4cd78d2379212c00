/* A few tensors dwarf the rest. What they are, by their shape and the operator that made them, decides the
 * cure. */
#include "report/findings/peak_window/families.h"
#include "report/findings/plans/plans.h"
#include "report/findings/waste/waste.h"

#define LEAST_SHARE 0.25

enum { CHUNKS = 8, SMALLEST_VOCABULARY = 8192 };

/* Operators whose result need not be made at all. */
typedef struct {
    const char *name, *remark, *kind, *action;
    int fewest_dimensions;
    bool spares_family; /* and not only what the operator made */
    int parts;          /* if not 0, the cure makes one of so many parts at a time */
} avoidable;

static const avoidable avoidables[] = {
    {"one_hot", "one_hot makes a whole row of int64 for each label.", "no_one_hot",
     "Use the integer labels themselves, as cross_entropy and gather do, or .scatter_() ones into zeros of "
     "the dtype that you need",
     2, true, 0},
    {"repeat", "repeat copies a smaller tensor many times over.", "expand",
     "Use .expand() or broadcasting, which copy nothing", 2, false, 0},
    {"diag_embed", "A diagonal matrix is nearly all zeros.", "no_diagonal",
     "Multiply by the diagonal's values, and let them broadcast", 2, true, 0},
    {"eye", "An identity matrix is nearly all zeros.", "no_diagonal",
     "Work on the diagonal itself, as with .diagonal() or .fill_diagonal_()", 2, false, 0},
    {"log_softmax", "log_softmax makes a second tensor as large as the logits.", "chunking",
     "If you read one entry of each row, gather those logits and subtract a logsumexp of a few rows at a "
     "time",
     2, false, CHUNKS},
    {"upsample", "Resizing makes all of them at full size at once.", "chunking",
     "Pick or reduce them first, as with argmax, and resize only what you keep; or resize an eighth at a "
     "time",
     2, true, CHUNKS},
    {"matmul", "matmul broadcasts an operand by making a real copy of it for every row.", "einsum",
     "Write the product with torch.einsum, or fold the batch into the rows", 2, false, 0},
    {"sub", "Broadcasting makes a difference for every pair of rows.", "no_broadcast",
     "For distances use torch.cdist; otherwise work on a few rows at a time", 3, true, 0},
    {"mul", "Broadcasting makes a product for every pair of rows.", "no_broadcast",
     "If you then sum, use matmul or einsum; otherwise work on a few rows at a time", 3, true, 0},
};

static int64_t last_dimension(const mt_peak_window *window, const mt_allocation *allocation) {
    mt_tensor_kind kind = mt_kind_of_allocation(window, allocation);
    return kind.dimensions > 0 ? (int64_t)kind.size[kind.dimensions - 1] : 1;
}

/* Elementwise operators broadcast only if nothing nearly as large was there to be their operand. */
static bool has_large_operand(const mt_peak_window *window, const mt_family *of) {
    MT_EACH_ALLOCATION(allocation, window)
        if (mt_is_live_at(allocation, of->first->born) && !mt_role_has(allocation->role, MT_IS_MODEL_STATE) &&
            allocation->context != of->first->context && allocation->elements > of->elements / 4 &&
            allocation->birth == of->first->birth)
            return true;
    return false;
}

/* Of what matmul makes, only the copy of an operand is avoidable. */
static bool is_made_in(const mt_peak_window *window, const mt_allocation *allocation, const avoidable *how) {
    return mt_is_made_by(window, allocation->context, how->name) &&
           (strcmp(how->name, "matmul") != 0 || mt_is_made_by(window, allocation->context, "clone"));
}

/* The member that such an operator made, or NULL. One that broadcasts must have made the first. Chunks spare
 * nothing that autograd saves. */
static const mt_allocation *made_by(const mt_peak_window *window, const mt_family *of, const avoidable *how) {
    if (how->fewest_dimensions >= 3)
        return mt_kind_of_allocation(window, of->first).dimensions >= how->fewest_dimensions &&
                       mt_is_made_by(window, of->first->context, how->name) && !has_large_operand(window, of)
                   ? of->first
                   : NULL;
    MT_EACH_ALLOCATION(member, window)
        if (mt_is_member(of, member) && (member == of->first || mt_is_at_peak(window, member)) &&
            mt_kind_of_allocation(window, member).dimensions >= how->fewest_dimensions &&
            !(how->parts && (member->context->facts->flags & MT_CONTEXT_GRAD_ENABLED && window->trains)) &&
            !(how->parts && (member->context->facts->module || member->birth->phase == MT_PHASE_BACKWARD)) &&
            is_made_in(window, member, how))
            return member;
    return NULL;
}

static const avoidable *avoidable_of(const mt_peak_window *window, const mt_family *of) {
    for (const avoidable *each = avoidables; each < avoidables + sizeof avoidables / sizeof *avoidables;
         each++)
        if (made_by(window, of, each))
            return each;
    return NULL;
}

static mt_what_if with_family_cut(const mt_peak_window *window, const mt_family *of, int64_t parts) {
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window)
        if (mt_is_member(of, allocation))
            mt_try_size(&what_if, allocation, allocation->bytes / parts);
    return what_if;
}

static mt_advice advise_avoiding(const mt_peak_window *window, const mt_family *of, const avoidable *how) {
    mt_what_if what_if = mt_begin_what_if(window);
    bool spares_family = how->spares_family && mt_is_made_by(window, of->first->context, how->name);
    MT_EACH_ALLOCATION(allocation, window)
        if (mt_is_member(of, allocation) && (spares_family || is_made_in(window, allocation, how)))
            mt_try_size(&what_if, allocation,
                        how->parts                   ? allocation->bytes / how->parts
                        : how->fewest_dimensions < 3 ? 0
                                                     : allocation->bytes / last_dimension(window, of->first));
    return mt_advice_from(&what_if, how->kind, how->action);
}

/* The size of the vocabulary, if the tensors have a score for each of its words; otherwise 0. */
static int64_t vocabulary_of(const mt_peak_window *window, const mt_family *of) {
    int64_t words = last_dimension(window, of->widest);
    MT_EACH_ALLOCATION(allocation, window) {
        if (words < SMALLEST_VOCABULARY || !mt_is_weights(allocation->role) ||
            window->modules[allocation->module].layer)
            continue;
        mt_tensor_kind weight = mt_kind_of_allocation(window, allocation);
        if (weight.dimensions == 2 && weight.size[0] == (uint64_t)words &&
            weight.size[0] > 2 * weight.size[1])
            return words;
    }
    return 0;
}

static bool computes_loss(const mt_peak_window *window, const mt_family *of) {
    MT_EACH_ALLOCATION(allocation, window)
        if (mt_is_member(of, allocation) &&
            mt_is_made_under(window, allocation, "torch/nn/functional.py", ""))
            return true;
    return false;
}

static mt_advice advise_last_position(const mt_peak_window *window, const mt_family *logits, int64_t words) {
    mt_tensor_kind kind = mt_kind_of_allocation(window, logits->widest);
    mt_what_if what_if = with_family_cut(
        window, logits, kind.dimensions == 3 ? (int64_t)kind.size[1] : logits->elements / words);
    bool is_transformers = mt_is_made_under(window, logits->widest, "transformers/models/", "");
    mt_advice advice =
        mt_advice_from(&what_if, "last_position",
                       mt_format("If you read only the next token, as generation does, %s",
                                 is_transformers ? "pass logits_to_keep=1"
                                                 : "give the head only the last position, x[:, -1:]"));
    advice.setting = is_transformers ? "logits_to_keep=1" : NULL;
    return advice;
}

static mt_advice advise_chunks(const mt_peak_window *window, const mt_family *giants, bool are_logits) {
    mt_what_if what_if = with_family_cut(window, giants, CHUNKS);
    const mt_allocation *head = NULL;
    MT_EACH_ALLOCATION(allocation, window)
        if (!head && mt_is_member(giants, allocation) && window->modules[allocation->module].is_trainable)
            head = window->modules[allocation->module].weight;
    /* With chunks, the gradient of the layer that makes these tensors exists from the first chunk on. */
    MT_EACH_ALLOCATION(allocation, window)
        if (head && allocation->role == MT_GRADIENTS && allocation->module == head->module &&
            allocation->birth->phase == MT_PHASE_BACKWARD)
            mt_try_adding(&what_if, allocation->birth->start, allocation->born + 1, allocation->bytes);
    return mt_advice_from(
        &what_if, "chunking",
        mt_format(
            are_logits
                ? "Compute the logits and the loss in %d checkpointed chunks, as Liger's fused loss does"
                : "Compute that line and what it feeds in %d checkpointed chunks",
            CHUNKS));
}

static bool is_for_backward(const mt_peak_window *window, const mt_family *of) {
    MT_EACH_ALLOCATION(allocation, window)
        if (mt_is_member(of, allocation) && allocation->role == MT_ACTIVATIONS &&
            !allocation->is_unused_graph && allocation->context->facts->flags & MT_CONTEXT_GRAD_ENABLED)
            return true;
    return false;
}

/* Returns a sentence on what they are, which may be empty. */
static const char *advise_on_giants(const mt_peak_window *window, const mt_gpu *gpu, const mt_family *of,
                                    mt_finding *finding) {
    const avoidable *how = avoidable_of(window, of);
    int64_t words = vocabulary_of(window, of);
    if (how) {
        mt_offer(window, finding, advise_avoiding(window, of, how));
        finding->site = mt_site_of_allocation(window, made_by(window, of, how));
        return mt_format(" %s", how->remark);
    }
    if (is_for_backward(window, of) && words && mt_has_run(window, "transformers/loss/")) {
        MT_OFFER_CHANGES(window, gpu, finding, MT_FUSED_LOSS);
    } else if (is_for_backward(window, of) &&
               !mt_is_made_under(window, of->widest, "diffusers/models/autoencoders/", "")) {
        mt_offer(window, finding, advise_chunks(window, of, words));
    } else if (words && !computes_loss(window, of)) {
        mt_offer(window, finding, advise_last_position(window, of, words));
    } else if (of->widest->birth->phase != MT_PHASE_BACKWARD && !words &&
               of->widest->context->facts->module) {
        mt_offer(window, finding, mt_advise_slices(window, of->widest));
    }
    if (finding->advice_count == 0 && of->first->birth->phase != MT_PHASE_BACKWARD && of->count > 0 &&
        !mt_is_made_by(window, of->first->context, "_to_copy")) {
        mt_what_if what_if = with_family_cut(window, of, CHUNKS);
        mt_offer(
            window, finding,
            mt_advice_from(
                &what_if, "chunking",
                mt_format("If you need only a summary of them, compute it in %d chunks of rows", CHUNKS)));
    }
    return words ? " They are logits: a score for every word, at every position." : "";
}

static const char *attention_cure(const mt_peak_window *window, const mt_family *scores) {
    if (mt_is_made_by(window, scores->widest->context, "scaled_dot_product_attention"))
        return "scaled_dot_product_attention fell back to its plain kernel. Give it 4-D inputs in 16 bits, "
               "and "
               "is_causal=True in place of a mask; with a mask, repeat the key and value heads in place of "
               "enable_gqa";
    if (mt_is_made_under(window, scores->first, "torch/nn/functional.py", "multi_head_attention_forward"))
        return "Pass need_weights=False to MultiheadAttention, which then never makes them";
    return mt_is_made_under(window, scores->first, "transformers/models/", "")
               ? "Load the model with attn_implementation=\"sdpa\", and leave output_attentions off, so that "
                 "they are never made"
               : "Use scaled_dot_product_attention, which never makes them";
}

static bool is_known_to_grow(const mt_peak_window *window, const mt_gpu *gpu,
                             const mt_allocation *allocation) {
    mt_site site = mt_site_of_allocation(window, allocation);
    MT_EACH(finding, gpu->findings)
        if (strcmp(finding->kind->name, "growth") == 0 && memcmp(&finding->site, &site, sizeof site) == 0)
            return true;
    return false;
}

static void find_large_tensor(const mt_peak_window *window, mt_gpu *gpu) {
    mt_family scores = mt_find_scores(window, gpu), giants = mt_find_giants(window);
    bool are_scores = scores.bytes >= giants.bytes;
    const mt_family *of = are_scores ? &scores : &giants;
    if (!of->widest || !mt_matters(window, gpu, of->bytes, LEAST_SHARE) ||
        is_known_to_grow(window, gpu, of->widest))
        return;
    mt_finding *finding = mt_add_finding(window, gpu, &mt_large_tensor_rule, of->bytes, of->widest, NULL);
    const char *remark = " They have the shape of attention scores.";
    if (are_scores) {
        mt_what_if what_if = with_family_cut(window, of, INT64_MAX);
        mt_offer(window, finding, mt_advice_from(&what_if, "fused_attention", attention_cure(window, of)));
    } else {
        remark = advise_on_giants(window, gpu, of, finding);
    }
    mt_tensor_kind kind = mt_kind_of_allocation(window, of->widest);
    finding->text = mt_format(
        "%s %s take%s %s, from %s.%s%s",
        of->count == 1 ? "One tensor of" : mt_format("%" PRIu64 " tensors like", of->count),
        mt_shape_words(&kind), of->count == 1 ? "s" : "", mt_share_of_peak(window, of->bytes),
        mt_site_words(&finding->site), remark,
        !are_scores && of->narrowest == 2 && of->widest->width == 4 ? " A cast from 16 bits doubled them."
                                                                    : "");
    finding->holder = mt_holder_at(window, of->widest, window->peak_at);
    bool is_batch_a_length =
        are_scores && (int64_t)gpu->ran.batch.size[0] == last_dimension(window, of->widest);
    if (of->widest->follows_batch && !is_batch_a_length && (are_scores || !avoidable_of(window, of)) &&
        (finding->advice_count == 0 || strcmp(finding->advice[0].kind, "slices") != 0))
        mt_offer(window, finding, mt_advise_smaller_batch(window, gpu));
    if (of->widest->follows_batch && gpu->recomputed == true)
        MT_OFFER_CHANGES(window, gpu, finding, MT_OFFLOAD_ACTIVATIONS, MT_SHORTER_SEQUENCE);
    MT_EACH_ALLOCATION(allocation, window)
        allocation->is_explained |=
            allocation->role == MT_TEMPORARIES && allocation->follows_batch && mt_is_member(of, allocation);
}

const mt_rule mt_large_tensor_rule = {{"large_tensor", MT_STEADY, .is_alarm = false, 0},
                                      .on_gpu = find_large_tensor};
