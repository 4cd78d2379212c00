/* Says in a few sentences what holds a GPU's memory at its moment. */
#include "report/query/moments/breakdown.h"

/* Of the tensors, below which a thing is not worth a sentence. */
#define NOTABLE_SHARE 0.1

static const char *share_words(const mt_moment *moment, int64_t bytes) {
    return mt_format("%s (%.0f%%)", mt_size_words(bytes), 100 * (double)bytes / (double)moment->allocated);
}

static const char *largest_role(const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->moment;
    mt_role order[MT_ROLES];
    mt_rank_roles(moment->roles, order);
    mt_role role = order[0];
    const mt_site_row *top = moment->sites.items;
    MT_EACH(row, moment->sites)
        top = row->roles[role] > top->roles[role] ? row : top;
    if (!top->site.at.file && moment->older > 0)
        return mt_format("The largest share goes to %s: %s.", mt_role_words(role),
                         share_words(moment, moment->roles[role]));
    const char *where = mt_location_words(&top->site.at);
    if (top->site.user.file && top->site.user.file != top->site.at.file)
        where = mt_format("%s, called from %s", where, mt_location_words(&top->site.user));
    if (!gpu->has_allocator)
        return mt_format("The largest share, %s, was made at %s.", share_words(moment, top->bytes), where);
    const char *part = mt_size_words(top->roles[role]);
    return mt_format(
        "The largest share goes to %s: %s, %s at %s.", mt_role_words(role),
        share_words(moment, moment->roles[role]),
        part == mt_size_words(moment->roles[role]) ? "made" : mt_format("of which %s was made", part), where);
}

static const char *largest_tensors(const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->moment;
    const mt_tensor_row *row = &moment->tensors.items[0];
    if (row->kind.dimensions == MT_UNKNOWN || (double)row->bytes < NOTABLE_SHARE * (double)moment->allocated)
        return NULL;
    const char *shape = mt_format("%s (%s)", mt_shape_words(&row->kind), mt_role_words(row->kind.role));
    const char *share = share_words(moment, row->bytes);
    return row->count == 1 ? mt_format("One tensor of %s takes %s.", shape, share)
                           : mt_format("%" PRIu64 " tensors of %s take %s.", row->count, shape, share);
}

static const char *cost_of_model(const mt_gpu *gpu) {
    int64_t bytes = 0, parameters = gpu->trainable_parameters + gpu->frozen_parameters;
    for (mt_role role = 0; role < MT_ROLES; role++)
        bytes += mt_role_has(role, MT_IS_MODEL_STATE) ? gpu->moment.roles[role] : 0;
    if (parameters <= 0 || bytes == 0)
        return NULL;
    return mt_format(
        "Weights, with any gradients and optimizer state, take %s: %.1f bytes for each parameter.",
        share_words(&gpu->moment, bytes), (double)bytes / (double)parameters);
}

void mt_summarise(mt_gpu *gpu) {
    static const char *(*const sentences[])(const mt_gpu *) = {largest_role, largest_tensors, cost_of_model};
    if (gpu->moment.allocated <= 0 || gpu->moment.sites.count == 0)
        return;
    for (size_t i = 0; i < sizeof sentences / sizeof *sentences; i++) {
        const char *sentence = sentences[i](gpu);
        if (sentence)
            *MT_APPEND(gpu->summary) = sentence;
    }
}
