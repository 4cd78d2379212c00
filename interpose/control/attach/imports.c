#include "interpose/control/attach/imports.h"

#include "interpose/runtime/cache.h"
#include "interpose/runtime/fork_gate.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/relocations.h"

#include <dlfcn.h>
#include <string.h>

typedef struct {
    struct link_map *ourselves;
    mt_cache offsets; /* by name */
} hook_list;

/* dlopen waits until the object is fully loaded, and keeps it loaded. NULL if it is gone. */
static void *open_object(const char *name, struct link_map **map) {
    void *handle = dlopen(*name ? name : NULL, RTLD_LAZY | RTLD_NOLOAD);
    return handle && dlinfo(handle, RTLD_DI_LINKMAP, map) == 0 && (*map)->l_ld ? handle : NULL;
}

/* The hooks are the functions that we export. */
static void list_hooks(hook_list *hooks) {
    const ElfW(Sym) *symbols = mt_dynamic_table(hooks->ourselves, DT_SYMTAB);
    const char *names = mt_dynamic_table(hooks->ourselves, DT_STRTAB);
    const uint32_t *hash_table = mt_dynamic_table(hooks->ourselves, DT_HASH);
    for (const ElfW(Sym) *symbol = symbols; symbol < symbols + hash_table[1]; symbol++)
        if (symbol->st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            mt_cache_add(&hooks->offsets, names + symbol->st_name, strlen(names + symbol->st_name),
                         (mt_cached){.id = (uint32_t)symbol->st_value});
}

static uintptr_t find_hook(const char *name, void *context) {
    hook_list *hooks = context;
    const mt_cached *offset = mt_cache_find(&hooks->offsets, name, strlen(name));
    return offset ? hooks->ourselves->l_addr + offset->id : 0;
}

static int read_loads(struct dl_phdr_info *info, size_t size, void *count) {
    (void)size;
    *(uint64_t *)count = info->dlpi_adds;
    return 1;
}

static bool has_loaded_more(void) {
    static uint64_t loads;
    uint64_t before = loads;
    mt_each_loaded_object(read_loads, &loads);
    return loads != before;
}

void mt_redirect_imports(void) {
    if (!has_loaded_more())
        return;
    mt_loaded_object own;
    hook_list hooks = {0};
    if (!mt_object_at((uintptr_t)mt_redirect_imports, &own) || !open_object(own.name, &hooks.ourselves))
        return;
    list_hooks(&hooks);
    char name[PATH_MAX];
    for (int index = 0; mt_nth_object_name(index, name); index++) {
        struct link_map *loaded;
        void *handle = open_object(name, &loaded);
        if (handle && loaded != hooks.ourselves)
            mt_redirect_library(loaded, find_hook, &hooks);
        if (handle)
            mt_real_dlclose(handle);
    }
    mt_cache_clear(&hooks.offsets);
    dlerror();
}
