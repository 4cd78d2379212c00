/* The job ran out of GPU memory: what it asked for, and why that did not fit. */
#include "report/findings/rules.h"

/* Flat buffers are padded, and often leave out the biases. */
#define TOLERANCE 0.01

enum { LARGEST_MULTIPLE = 4, ROLES_NAMED = 4 };

/* The allocator asks CUDA for up to this much more than it was asked. */
enum { SEGMENT_ROUNDING = 20 << 20 };

static const char *as_multiple(double elements, double of, int most, const char *what, const char *dtype) {
    double ratio = of > 0 ? elements / of : 0;
    for (int whole = 1; whole <= most; whole++)
        if (ratio > whole * (1 - TOLERANCE) && ratio < whole * (1 + TOLERANCE))
            return mt_format("%.2f x %s in %s", ratio, what, dtype);
    return NULL;
}

static const char *in_parameters(const mt_gpu *gpu, double elements, int most, const char *dtype) {
    double trainable = (double)gpu->trainable_parameters, all = trainable + (double)gpu->frozen_parameters;
    const char *found = as_multiple(elements, all, most, "all parameters", dtype);
    if (!found)
        found = as_multiple(elements, trainable, most, "the trainable parameters", dtype);
    if (!found && gpu->world_size > 1)
        found = as_multiple(elements, trainable / (double)gpu->world_size, most,
                            "one rank's share of the trainable parameters", dtype);
    return found;
}

static const char *short_dtype(const char *dtype) {
    return mt_starts_with(dtype, "float")   ? mt_format("fp%s", dtype + strlen("float"))
           : strcmp(dtype, "bfloat16") == 0 ? "bf16"
                                            : dtype;
}

/* Only a flat buffer is compared with the model's size, which an activation might match by chance. */
const char *mt_describe_request(const mt_gpu *gpu, const mt_oom *oom) {
    const mt_tensor_kind *tensor = &oom->tensor;
    bool is_flat = tensor->dimensions == 1, is_shapeless = tensor->dimensions == MT_UNKNOWN;
    const char *found = NULL;
    if (is_flat && tensor->dtype && !mt_ends_with(tensor->dtype, "int8")) {
        found = in_parameters(gpu, (double)tensor->size[0], LARGEST_MULTIPLE, short_dtype(tensor->dtype));
    } else if (is_flat || (is_shapeless && !oom->library)) {
        found = in_parameters(gpu, (double)oom->request / 4, LARGEST_MULTIPLE, "fp32");
        found = found ? found : in_parameters(gpu, (double)oom->request / 2, 1, "a 16-bit type");
    }
    return found || is_shapeless ? found : mt_format("a tensor of %s", mt_shape_words(tensor));
}

static const char *request_sentence(const mt_gpu *gpu, const mt_oom *oom) {
    const char *times = gpu->ooms.count > 1 ? mt_format(" %zu times, last", gpu->ooms.count) : "";
    const char *when = mt_knows_phases(gpu) ? mt_format(" in %s", mt_when_words(oom->step, oom->phase)) : "";
    if (oom->range)
        when = mt_format(mt_knows_phases(gpu) ? "%s (%s)" : "%s in %s", when, oom->range);
    const mt_site *site = &oom->site;
    const char *who = mt_location_words(&site->at);
    if (site->user.file && site->user.file != site->at.file)
        who = mt_format("%s, from %s,", who, mt_location_words(&site->user));
    if (oom->library && gpu->has_allocator)
        who = mt_format("%s, at %s%s", oom->library, who, mt_ends_with(who, ",") ? "" : ",");
    return mt_format("Out of memory%s%s%s: %s asked for %s%s.", oom->caught ? " (caught)" : "", times, when,
                     who, mt_size_words(oom->request),
                     oom->description ? mt_format(", which is %s", oom->description) : "");
}

static const char *with_part(const char *list, int64_t bytes, const char *what) {
    return bytes > 0 ? mt_listed(list, mt_format("%s %s", mt_size_words(bytes), what)) : list;
}

static const char *holders_sentence(const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->at_last_oom;
    mt_role order[MT_ROLES];
    size_t count = gpu->has_allocator ? mt_rank_roles(moment->roles, order) : 0;
    const char *parts = "";
    int64_t rest = moment->allocated;
    for (size_t i = 0; i < count && i < ROLES_NAMED; i++) {
        parts = with_part(parts, moment->roles[order[i]],
                          order[i] == MT_OTHER ? "unlabelled tensors" : mt_roles[order[i]].name);
        rest -= moment->roles[order[i]];
    }
    parts = with_part(parts, rest, gpu->has_allocator ? "further tensors" : "allocations");
    parts = with_part(parts, moment->cache, "cache");
    parts = with_part(parts, moment->libraries, "libraries");
    parts = with_part(parts, moment->context, "context");
    parts = with_part(parts, moment->unexplained, "unexplained");
    parts = with_part(parts, moment->other_processes > SEGMENT_ROUNDING ? moment->other_processes : 0,
                      "for other processes");
    const char *card =
        gpu->capacity == MT_UNKNOWN ? "The card" : mt_format("The card's %s", mt_size_words(gpu->capacity));
    return mt_format(
        "%s held %s%s.", card, *parts ? parts : "nothing of this process's",
        moment->card_free == MT_UNKNOWN ? "" : mt_format("; %s was free", mt_size_words(moment->card_free)));
}

/* A private pool serves only the requests that are made in it. */
static int64_t cache_of_other_pools(const mt_moment *moment, const mt_oom *oom) {
    int64_t bytes = 0;
    MT_EACH(row, moment->cache_rows)
        bytes += row->owner.pool && row->owner.pool != oom->owner.pool ? row->bytes : 0;
    return bytes;
}

/* The most that a request could have had, were the cache in one block. */
static int64_t room_at(const mt_moment *moment, const mt_oom *oom) {
    return moment->cache - cache_of_other_pools(moment, oom) + mt_higher(moment->card_free, 0);
}

bool mt_was_fragmented(const mt_gpu *gpu, const mt_oom *oom) {
    const mt_moment *moment = &gpu->at_last_oom;
    int64_t on_card = mt_higher(moment->card_free, 0);
    return gpu->is_pytorch && !oom->library && on_card < oom->request && room_at(moment, oom) >= oom->request;
}

/* Empty after fragmentation, which has a finding of its own. */
static const char *room_sentence(const mt_gpu *gpu, const mt_oom *oom) {
    const mt_moment *moment = &gpu->at_last_oom;
    int64_t pools = cache_of_other_pools(moment, oom);
    if (moment->card_free - SEGMENT_ROUNDING >= oom->request)
        return " The card had room, so a limit refused it, such as set_per_process_memory_fraction.";
    if (mt_was_fragmented(gpu, oom) || !gpu->is_pytorch)
        return "";
    if (room_at(moment, oom) + pools >= oom->request)
        return pools > 0      ? mt_format(" Of the cache, %s is kept for CUDA graphs or other private pools.",
                                          mt_size_words(pools))
               : oom->library ? " PyTorch's cache had room, but only tensors can use it: call "
                                "torch.cuda.empty_cache() first."
                              : "";
    return " The cache was too small to help, however it was laid out.";
}

static void explain_oom(mt_gpu *gpu, const mt_oom *oom) {
    const char *text =
        mt_format("%s %s%s", request_sentence(gpu, oom), holders_sentence(gpu), room_sentence(gpu, oom));
    *MT_APPEND(gpu->findings) = (mt_finding){&mt_oom_rule.kind, text,      gpu->rank,
                                             oom->request,      oom->site, .was_survived = oom->caught};
    if (gpu->capacity > 0 && oom->request > gpu->capacity)
        mt_add_advice(MT_LAST(gpu->findings),
                      mt_advice_in_words("smaller_request",
                                         "This one request is larger than the whole card, so freeing other "
                                         "memory cannot help. Check its shape, or compute it in parts."));
}

const mt_rule mt_oom_rule = {{"oom", MT_FATAL, .is_alarm = true, .is_of_last_oom = true},
                             .on_last_oom = explain_oom};
