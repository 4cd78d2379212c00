#include "report/query/diffs/diff.h"

#include "report/model/history.h"
#include "report/model/settings.h"
#include "report/query/modules.h"

/* Sorting by size puts them last. */
#define SORT_AND_DROP_UNCHANGED(rows)                                                                        \
    do {                                                                                                     \
        MT_SORT(rows, mt_largest_first);                                                                     \
        while ((rows).count > 0 && MT_LAST(rows)->bytes == 0)                                                \
            (rows).count--;                                                                                  \
    } while (0)

/* Joined by the site alone, since two scripts may call the same model from different lines. */
static void add_sites(mt_site_rows *changes, mt_keys *keys, const mt_site_rows *sites, int sign) {
    MT_EACH(row, *sites) {
        mt_site_row *change = MT_ROW(*changes, *keys, row->site.at);
        if (row->bytes > (int64_t)mt_magnitude(change->bytes)) { /* The larger side describes it. */
            change->site = row->site;
            change->node = row->node;
        }
        change->bytes += sign * row->bytes;
        for (mt_role role = 0; role < MT_ROLES; role++)
            change->roles[role] += sign * row->roles[role];
    }
}

static mt_site_rows subtract_sites(const mt_moment *a, const mt_moment *b) {
    mt_site_rows changes = {0};
    mt_keys keys = {0};
    add_sites(&changes, &keys, &a->sites, -1);
    add_sites(&changes, &keys, &b->sites, +1);
    mt_keys_free(&keys);
    SORT_AND_DROP_UNCHANGED(changes);
    return changes;
}

/* What PEFT, DDP, torch.compile, FSDP and checkpointing put into a module's path. */
static const char *const wrappers[] = {
    ".base_model.model.", ".base_layer.",           ".module.",
    "._orig_mod.",        "._fsdp_wrapped_module.", "._checkpoint_wrapped_module."};
enum { WRAPPERS = sizeof wrappers / sizeof *wrappers };

/* One bit for each wrapper. */
static unsigned wrappers_in(const mt_module_rows *modules) {
    unsigned found = 0;
    for (size_t i = 0; i < modules->count; i++) {
        const char *path = mt_format(".%s.", modules->items[i].name);
        for (unsigned wrapper = 0; wrapper < WRAPPERS; wrapper++)
            found |= strstr(path, wrappers[wrapper]) ? 1U << wrapper : 0;
    }
    return found;
}

static const char *unwrapped_name(const char *name, const char *class_name, unsigned unwanted) {
    const char *path = mt_format(".%s.", name);
    for (unsigned wrapper = 0; wrapper < WRAPPERS; wrapper++)
        for (const char *at; unwanted >> wrapper & 1 && (at = strstr(path, wrappers[wrapper]));)
            path = mt_format("%.*s.%s", (int)(at - path), path, at + strlen(wrappers[wrapper]));
    /* An outermost module goes by its class. */
    return strlen(path) > 2 ? mt_format("%.*s", (int)strlen(path) - 2, path + 1) : class_name;
}

static void add_modules(mt_module_rows *changes, mt_keys *keys, const mt_module_rows *modules,
                        unsigned unwanted, int sign) {
    MT_EACH(row, *modules) {
        const char *name = unwrapped_name(row->name, row->class_name, unwanted);
        mt_module_row *change = MT_ROW(*changes, *keys, name);
        *change = (mt_module_row){change->bytes + sign * row->bytes, name, 1, row->class_name};
    }
}

/* A wrapper that only one run has would otherwise make every module look new. */
static unsigned unshared_wrappers(const mt_moment *a, const mt_moment *b) {
    return wrappers_in(&a->modules) ^ wrappers_in(&b->modules);
}

static mt_module_rows subtract_modules(const mt_moment *a, const mt_moment *b) {
    mt_module_rows changes = {0};
    mt_keys keys = {0};
    unsigned unshared = unshared_wrappers(a, b);
    add_modules(&changes, &keys, &a->modules, unshared, -1);
    add_modules(&changes, &keys, &b->modules, unshared, +1);
    mt_keys_free(&keys);
    SORT_AND_DROP_UNCHANGED(changes);
    return changes;
}

static void unwrap_history(mt_history *history, unsigned unwanted) {
    MT_EACH(module, history->modules) {
        module->name = unwrapped_name(module->name, module->class_name, unwanted);
        module->pattern = mt_module_pattern(module->name);
    }
}

void mt_align_histories(const mt_gpu *a, const mt_gpu *b) {
    unsigned unshared = unshared_wrappers(&a->moment, &b->moment);
    unwrap_history(a->history, unshared);
    unwrap_history(b->history, unshared);
}

/* What is unknown in either run is no difference. */
static void compare_settings(mt_diff *diff) {
    mt_settings a = mt_settings_of(diff->a->lead), b = mt_settings_of(diff->b->lead);
    for (size_t i = 0; i < a.count && i < b.count; i++)
        if (a.items[i].value && b.items[i].value && a.items[i].value != b.items[i].value)
            *MT_APPEND(diff->differences) =
                (mt_difference){a.items[i].name, a.items[i].value, b.items[i].value};
    free(a.items);
    free(b.items);
}

mt_diff mt_compare_reports(const mt_report *a, const mt_report *b) {
    const mt_moment *before = &a->lead->moment, *after = &b->lead->moment;
    mt_diff diff = {
        .a = a,
        .b = b,
        .change = after->allocated - before->allocated,
        .sites = subtract_sites(before, after),
        .modules =
            a->lead->snapshot || b->lead->snapshot ? (mt_module_rows){0} : subtract_modules(before, after),
        .identical = before->allocations == after->allocations && before->size_digest == after->size_digest &&
                     before->allocated == after->allocated,
    };
    diff.module_groups = mt_group_modules(&diff.modules);
    for (mt_role role = 0; role < MT_ROLES; role++)
        diff.roles[role] = after->roles[role] - before->roles[role];
    compare_settings(&diff);
    mt_explain(&diff);
    return diff;
}
