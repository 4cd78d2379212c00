#include "report/query/moments/breakdown.h"

#include "report/query/modules.h"
#include "report/query/symbols/sites.h"

mt_tensor_kind mt_tensor_kind_of(const mt_reader *reader, uint64_t id, mt_role role) {
    mt_tensor_kind kind = {.role = role, .dimensions = MT_UNKNOWN};
    if (id) {
        const mt_shape *shape = mt_definition(reader, MT_SHAPE, id);
        kind.dtype = mt_text_of(reader, shape->dtype);
        kind.dimensions = (int)shape->dimensions;
        memcpy(kind.size, shape->size, shape->dimensions * sizeof *kind.size);
    }
    return kind;
}

static void sum_tensors(const mt_trace *trace, const mt_snapshot *snapshot, mt_moment *moment) {
    mt_keys kinds = {0}, dtypes = {0};
    for (size_t i = 0; i < snapshot->lives.count; i++) {
        const mt_life *life = &snapshot->lives.items[i];
        moment->roles[life->role] += (int64_t)life->size;
        mt_tensor_kind kind = mt_tensor_kind_of(trace->reader, mt_shape_of(life), life->role);
        mt_tensor_row *tensors = MT_ROW(moment->tensors, kinds, kind);
        *tensors = (mt_tensor_row){tensors->bytes + (int64_t)life->size, kind, tensors->count + 1};
        const uintptr_t key[] = {kind.role, (uintptr_t)kind.dtype};
        mt_dtype_row *dtype = MT_ROW(moment->dtypes, dtypes, key);
        *dtype = (mt_dtype_row){dtype->bytes + (int64_t)life->size, kind.role, kind.dtype};
    }
    mt_keys_free(&kinds);
    mt_keys_free(&dtypes);
    MT_SORT(moment->tensors, mt_largest_first);
    MT_SORT(moment->dtypes, mt_largest_first);
}

static void sum_modules(const mt_trace *trace, const mt_snapshot *snapshot, mt_moment *moment) {
    const char **names = mt_module_names(trace->reader);
    mt_keys index = {0};
    for (size_t i = 0; i < snapshot->lives.count; i++) {
        const mt_life *life = &snapshot->lives.items[i];
        uint32_t module = mt_module_of(trace, life);
        if (!module)
            continue;
        mt_module_row *row = MT_ROW(moment->modules, index, names[module]);
        *row = (mt_module_row){row->bytes + (int64_t)life->size, names[module], 1,
                               mt_class_of(trace->reader, module)};
    }
    mt_keys_free(&index);
    free(names);
    MT_SORT(moment->modules, mt_largest_first);
    moment->module_groups = mt_group_modules(&moment->modules);
}

/* The tensors of one context and role. */
typedef struct {
    int64_t bytes;
    const mt_context *context;
    mt_role role;
} share;

typedef MT_LIST(share) shares;

static shares sum_contexts(const mt_trace *trace, const mt_snapshot *snapshot) {
    shares all = {0};
    mt_keys index = {0};
    for (size_t i = 0; i < snapshot->lives.count; i++) {
        const mt_life *life = &snapshot->lives.items[i];
        const mt_context *context = trace->contexts[life->context].facts;
        /* Not by id: layers differ only in their module. */
        const uint64_t key[] = {context->python, context->backward_caller, context->native,
                                context->flags & MT_CONTEXT_BEFORE_ATTACH, life->role};
        share *row = MT_ROW(all, index, key);
        *row = (share){row->bytes + (int64_t)life->size, context, life->role};
    }
    mt_keys_free(&index);
    MT_SORT(all, mt_largest_first);
    return all;
}

static void sum_sites(const mt_trace *trace, const mt_snapshot *snapshot, bool with_stacks,
                      mt_moment *moment) {
    shares all = sum_contexts(trace, snapshot);
    mt_keys index = {0};
    for (size_t i = 0; i < all.count; i++) {
        const share *part = &all.items[i];
        mt_site site = mt_site_of(trace->reader, part->context);
        size_t known = moment->sites.count;
        mt_site_row *row = MT_ROW(moment->sites, index, site);
        if (moment->sites.count > known) { /* The first share of a site is its largest. */
            row->site = site;
            row->node = mt_node_of(trace->reader, part->context);
            row->library = mt_library_that_asked(trace->reader, part->context);
            row->stacks = mt_stacks_of(trace->reader, part->context, with_stacks);
        }
        row->bytes += part->bytes;
        row->roles[part->role] += part->bytes;
    }
    mt_keys_free(&index);
    free(all.items);
    MT_SORT(moment->sites, mt_largest_first);
}

static void sum_ranges(const mt_trace *trace, const mt_snapshot *snapshot, mt_moment *moment) {
    for (size_t i = 0; i < snapshot->ranges.count; i++)
        if (snapshot->ranges.items[i].name)
            *MT_APPEND(moment->open_ranges) = mt_text_of(trace->reader, snapshot->ranges.items[i].name);
    mt_keys index = {0};
    for (size_t i = 0; i < snapshot->lives.count; i++) {
        const mt_life *life = &snapshot->lives.items[i];
        if (!life->range)
            continue;
        mt_range_row *row = MT_ROW(moment->ranges, index, life->range);
        row->name = mt_text_of(trace->reader, life->range);
        row->bytes += (int64_t)life->size;
    }
    mt_keys_free(&index);
    MT_SORT(moment->ranges, mt_largest_first);
}

mt_moment mt_break_down(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                        bool with_stacks) {
    const mt_span *span = mt_span_at(timeline, snapshot->position);
    const mt_totals *totals = &snapshot->totals;
    mt_moment moment = {
        .position = snapshot->position,
        .step = span->step,
        .phase = snapshot->is_recomputing ? MT_PHASE_RECOMPUTE : span->phase,
        .microseconds = snapshot->microseconds,
        .allocated = totals->allocated,
        .older = totals->older,
        .allocations = totals->allocations,
        .size_digest = totals->size_digest,
    };
    sum_tensors(trace, snapshot, &moment);
    sum_modules(trace, snapshot, &moment);
    sum_ranges(trace, snapshot, &moment);
    sum_sites(trace, snapshot, with_stacks, &moment);
    return moment;
}
