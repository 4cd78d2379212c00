#include "report/analysis/breakdown.h"

#include "report/analysis/sites.h"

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
    mt_index kinds = {0}, dtypes = {0};
    for (size_t i = 0; i < snapshot->lives.count; i++) {
        const mt_life *life = &snapshot->lives.items[i];
        moment->roles[life->role] += (int64_t)life->size;
        bool has_better_shape = life->label.shape && life->label.kind != MT_LABEL_MODULE_ARGUMENT;
        mt_tensor_kind kind =
            mt_tensor_kind_of(trace->reader, has_better_shape ? life->label.shape : life->shape, life->role);
        mt_tensor_row *tensors = MT_ROW(moment->tensors, kinds, kind);
        *tensors = (mt_tensor_row){tensors->bytes + (int64_t)life->size, kind, tensors->count + 1};
        const uintptr_t key[] = {kind.role, (uintptr_t)kind.dtype};
        mt_dtype_row *dtype = MT_ROW(moment->dtypes, dtypes, key);
        *dtype = (mt_dtype_row){dtype->bytes + (int64_t)life->size, kind.role, kind.dtype};
    }
    mt_index_free(&kinds);
    mt_index_free(&dtypes);
    MT_SORT(moment->tensors, mt_largest_first);
    MT_SORT(moment->dtypes, mt_largest_first);
}

static const char *class_of(const mt_reader *reader, uint64_t module) {
    return mt_string(reader, ((const mt_module *)mt_definition(reader, MT_MODULE, module))->class_name);
}

/* By module id: its path in the model, or else its class. */
static const char **module_names(const mt_reader *reader) {
    uint64_t count = mt_definition_count(reader, MT_MODULE);
    const char **names = mt_allocate(count + 1, sizeof *names);
    for (uint64_t id = 1; id <= count; id++)
        names[id] = class_of(reader, id);
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_MODULE_NAME); id++) {
        const mt_module_name *named = mt_definition(reader, MT_MODULE_NAME, id);
        names[named->module] = mt_string(reader, named->name);
    }
    return names;
}

/* A weight, with its gradient and state, is its owner's; anything else is the module's that made it. */
static void sum_modules(const mt_trace *trace, const mt_snapshot *snapshot, mt_moment *moment) {
    const char **names = module_names(trace->reader);
    mt_index index = {0};
    for (size_t i = 0; i < snapshot->lives.count; i++) {
        const mt_life *life = &snapshot->lives.items[i];
        uint64_t module =
            life->label.module ? life->label.module : trace->contexts[life->context].facts->module;
        if (!module || life->role == MT_WORKSPACE) /* That is its thread's, whichever module asked first. */
            continue;
        const char *name = mt_intern(names[module]);
        mt_module_row *row = MT_ROW(moment->modules, index, name);
        *row = (mt_module_row){row->bytes + (int64_t)life->size, name, 1,
                               mt_intern(class_of(trace->reader, module))};
    }
    mt_index_free(&index);
    free(names);
    MT_SORT(moment->modules, mt_largest_first);
    moment->module_groups = mt_group_modules(&moment->modules);
}

static const char *without_numbers(const char *name) {
    char *pattern = mt_allocate(strlen(name) + 1, 1), *out = pattern;
    while (*name) {
        size_t length = strcspn(name, ".");
        bool is_number = length > 0 && strspn(name, "0123456789") == length;
        out = is_number ? mempcpy(out, "*", 1) : mempcpy(out, name, length);
        name += length;
        if (*name)
            *out++ = *name++;
    }
    const char *interned = mt_intern(pattern);
    free(pattern);
    return interned;
}

mt_module_rows mt_group_modules(const mt_module_rows *modules) {
    mt_module_rows groups = {0};
    mt_index index = {0};
    for (size_t i = 0; i < modules->count; i++) {
        const mt_module_row *module = &modules->items[i];
        /* Numbers alone, as in a bare Sequential, are all the name there is. */
        const char *pattern = without_numbers(module->name);
        if (pattern[strspn(pattern, "*.")] == '\0')
            pattern = module->name;
        mt_module_row *group = MT_ROW(groups, index, pattern);
        *group = (mt_module_row){group->bytes + module->bytes, group->count ? pattern : module->name,
                                 group->count + 1, module->class_name};
    }
    mt_index_free(&index);
    MT_SORT(groups, mt_largest_first);
    return groups;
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
    mt_index index = {0};
    for (size_t i = 0; i < snapshot->lives.count; i++) {
        const mt_life *life = &snapshot->lives.items[i];
        const mt_context *context = trace->contexts[life->context].facts;
        /* Not by id: layers differ only in their module. */
        const uint64_t key[] = {context->python, context->backward_caller, context->native, life->role};
        share *row = MT_ROW(all, index, key);
        *row = (share){row->bytes + (int64_t)life->size, context, life->role};
    }
    mt_index_free(&index);
    MT_SORT(all, mt_largest_first);
    return all;
}

static void sum_sites(const mt_trace *trace, const mt_snapshot *snapshot, bool with_stacks,
                      mt_moment *moment) {
    shares all = sum_contexts(trace, snapshot);
    mt_index index = {0};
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
    mt_index_free(&index);
    free(all.items);
    MT_SORT(moment->sites, mt_largest_first);
}

static void sum_ranges(const mt_trace *trace, const mt_snapshot *snapshot, mt_moment *moment) {
    for (size_t i = 0; i < snapshot->ranges.count; i++)
        if (snapshot->ranges.items[i].name)
            *MT_APPEND(moment->open_ranges) = mt_text_of(trace->reader, snapshot->ranges.items[i].name);
    mt_index index = {0};
    for (size_t i = 0; i < snapshot->lives.count; i++) {
        const mt_life *life = &snapshot->lives.items[i];
        if (!life->range)
            continue;
        mt_range_row *row = MT_ROW(moment->ranges, index, life->range);
        row->name = mt_text_of(trace->reader, life->range);
        row->bytes += (int64_t)life->size;
    }
    mt_index_free(&index);
    MT_SORT(moment->ranges, mt_largest_first);
}

mt_moment mt_break_down(const mt_trace *trace, const mt_timeline *timeline, const mt_snapshot *snapshot,
                        bool with_stacks) {
    const mt_span *span = mt_span_of(timeline, snapshot->position ? snapshot->position - 1 : 0);
    const mt_totals *totals = &snapshot->totals;
    mt_moment moment = {
        .step = span->step,
        .phase = snapshot->is_recomputing ? MT_PHASE_RECOMPUTE : span->phase,
        .microseconds = snapshot->microseconds,
        .allocated = totals->allocated,
        .allocations = totals->allocations,
        .size_digest = totals->size_digest,
    };
    sum_tensors(trace, snapshot, &moment);
    sum_modules(trace, snapshot, &moment);
    sum_ranges(trace, snapshot, &moment);
    sum_sites(trace, snapshot, with_stacks, &moment);
    return moment;
}
