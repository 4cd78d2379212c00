#include "report/query/modules.h"

const char *mt_class_of(const mt_reader *reader, uint64_t module) {
    return mt_intern(
        mt_string(reader, ((const mt_module *)mt_definition(reader, MT_MODULE, module))->class_name));
}

const char **mt_module_names(const mt_reader *reader) {
    uint64_t count = mt_definition_count(reader, MT_MODULE);
    const char **names = mt_allocate(count + 1, sizeof *names);
    for (uint64_t id = 1; id <= count; id++)
        names[id] = mt_class_of(reader, id);
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_MODULE_NAME); id++) {
        const mt_module_name *named = mt_definition(reader, MT_MODULE_NAME, id);
        names[named->module] = mt_intern(mt_string(reader, named->name));
    }
    return names;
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

const char *mt_module_pattern(const char *name) {
    const char *pattern = without_numbers(name);
    /* Numbers alone, as in a bare Sequential, are all the name there is. */
    return pattern[strspn(pattern, "*.")] == '\0' ? name : pattern;
}

mt_module_rows mt_group_modules(const mt_module_rows *modules) {
    mt_module_rows groups = {0};
    mt_keys index = {0};
    for (size_t i = 0; i < modules->count; i++) {
        const mt_module_row *module = &modules->items[i];
        const char *pattern = mt_module_pattern(module->name);
        mt_module_row *group = MT_ROW(groups, index, pattern);
        *group = (mt_module_row){group->bytes + module->bytes, group->count ? pattern : module->name,
                                 group->count + 1, module->class_name};
    }
    mt_keys_free(&index);
    MT_SORT(groups, mt_largest_first);
    return groups;
}
