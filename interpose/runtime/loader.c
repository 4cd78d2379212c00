#include "interpose/runtime/loader.h"

#include "base/control.h"
#include "base/scope.h"
#include "interpose/runtime/fork_gate.h"

#include <dlfcn.h>
#include <link.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static _Atomic unsigned unloads;

typedef struct {
    uintptr_t address;
    mt_loaded_object *object;
} object_search;

static void read_build_id(const char *notes, const ElfW(Phdr) * segment, mt_loaded_object *object) {
    size_t mask = segment->p_align == 8 ? 7 : 3;
    for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
        const ElfW(Nhdr) *note = (const ElfW(Nhdr) *)(notes + at);
        size_t content = (at + sizeof *note + note->n_namesz + mask) & ~mask;
        at = (content + note->n_descsz + mask) & ~mask;
        if (at <= segment->p_memsz && note->n_type == NT_GNU_BUILD_ID && note->n_namesz == 4 &&
            memcmp(note + 1, "GNU", 4) == 0 && note->n_descsz <= sizeof object->build_id / 2)
            for (size_t i = 0; i < note->n_descsz; i++)
                sprintf(object->build_id + 2 * i, "%02x", (unsigned char)notes[content + i]);
    }
}

static int match_object(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    const object_search *search = data;
    uintptr_t start = UINTPTR_MAX, end = 0;
    const ElfW(Phdr) *last = info->dlpi_phdr + info->dlpi_phnum;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < last; segment++) {
        uintptr_t from = info->dlpi_addr + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && from < start)
            start = from;
        if (segment->p_type == PT_LOAD && from + segment->p_memsz > end)
            end = from + segment->p_memsz;
    }
    if (search->address < start || search->address >= end)
        return 0;
    *search->object = (mt_loaded_object){start, end, info->dlpi_addr, info->dlpi_name, ""};
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < last; segment++)
        if (segment->p_type == PT_NOTE)
            read_build_id((const char *)(info->dlpi_addr + segment->p_vaddr), segment, search->object);
    return 1;
}

bool mt_object_at(uintptr_t address, mt_loaded_object *object) {
    return mt_each_loaded_object(match_object, &(object_search){address, object}) != 0;
}

bool mt_is_library_named(const char *path, const char *name) {
    const char *file = basename(path);
    size_t length = strlen(name);
    return strncmp(file, name, length) == 0 && (file[length] == '\0' || file[length] == '.');
}

typedef struct {
    const char *name;
    char file[NAME_MAX + 1];
} file_search;

static int match_file(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    file_search *search = data;
    if (!mt_is_library_named(info->dlpi_name, search->name))
        return 0;
    snprintf(search->file, sizeof search->file, "%s", basename(info->dlpi_name));
    return 1;
}

static void *open_if_loaded(const char *library) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    file_search search = {.name = library};
    if (handle || !mt_each_loaded_object(match_file, &search))
        return handle;
    return dlopen(search.file, RTLD_LAZY | RTLD_NOLOAD);
}

void *mt_loaded_symbol(const char *library, const char *name) {
    void *handle = *library ? open_if_loaded(library) : NULL;
    void *symbol = handle ? dlsym(handle, name) : NULL;
    /* Only the symbol's owner is held, so that the job can still unload a plug-in that merely uses it. */
    mt_loaded_object owner;
    bool is_held = symbol && mt_object_at((uintptr_t)symbol, &owner) &&
                   (!*owner.name || dlopen(owner.name, RTLD_LAZY | RTLD_NOLOAD));
    if (handle && (is_held || !symbol))
        mt_real_dlclose(handle);
    if (!is_held)
        dlerror(); /* Clears the error, which the job's next dlerror would otherwise get. */
    return symbol;
}

int mt_real_dlclose(void *handle) {
    static int (*_Atomic real)(void *handle);
    if (!real)
        real = dlsym(RTLD_NEXT, "dlclose");
    return real(handle);
}

static int read_unloads(struct dl_phdr_info *info, size_t size, void *count) {
    (void)size;
    *(unsigned *)count = (unsigned)info->dlpi_subs;
    return 1;
}

bool mt_count_unloads(void) {
    unsigned count = 0;
    mt_each_loaded_object(read_unloads, &count);
    return atomic_exchange(&unloads, count) != count;
}

bool mt_was_injected(void) {
    mt_loaded_object ourselves;
    return mt_object_at((uintptr_t)mt_object_at, &ourselves) && strstr(ourselves.name, MT_NAME_WHEN_INJECTED);
}

typedef struct {
    int remaining;
    char *name;
} name_search;

static int copy_nth_name(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    name_search *search = data;
    if (search->remaining-- > 0)
        return 0;
    snprintf(search->name, PATH_MAX, "%s", info->dlpi_name);
    return 1;
}

bool mt_nth_object_name(int index, char name[PATH_MAX]) {
    return mt_each_loaded_object(copy_nth_name, &(name_search){index, name});
}

/* For a caller that made a tail call, or found us by dlsym, and so does not show which library it meant. */
static void *from_any_library(const char *name, const void *hook) {
    char library[PATH_MAX];
    for (int index = 0; mt_nth_object_name(index, library); index++) {
        void *function = mt_loaded_symbol(library, name);
        if (function && function != hook)
            return function;
    }
    return NULL;
}

/* The next global definition wins, as it would without us, unless it is a CUDA runtime's: those are
 * versioned, so the loader would have passed over any but the caller's own. */
static void *resolve(const char *name, const mt_loaded_object *caller) {
    mt_loaded_object owner;
    bool is_injected = mt_was_injected() && mt_object_at((uintptr_t)mt_object_at, &owner);
    const void *hook = is_injected ? mt_loaded_symbol(owner.name, name) : dlsym(RTLD_DEFAULT, name);
    void *next = dlsym(is_injected ? dlopen(NULL, RTLD_LAZY) : RTLD_NEXT, name);
    dlerror();
    if (next && !(mt_object_at((uintptr_t)next, &owner) && strstr(owner.name, "libcudart")))
        return next;
    void *own = mt_loaded_symbol(caller->name, name);
    if (own && own != hook)
        return own;
    return next ? next : from_any_library(name, hook);
}

void *mt_find_original(mt_original *original, const void *caller) {
    enum { SLOTS = sizeof original->callers / sizeof *original->callers };
    uintptr_t address = (uintptr_t)caller;
    for (unsigned i = 0; i < SLOTS; i++) {
        void *function = original->callers[i].function;
        if (function && address >= original->callers[i].start && address < original->callers[i].end &&
            original->callers[i].unloads == unloads && function == original->callers[i].function)
            return function;
    }

    MT_KEEP_ERRNO;
    unsigned unloads_before = unloads;
    mt_loaded_object object = {.start = address, .end = address + 1, .name = ""};
    mt_object_at(address, &object);
    void *function = resolve(original->name, &object);
    if (function) {
        unsigned slot = original->claimed++ % SLOTS;
        original->callers[slot].function = NULL;
        original->callers[slot].unloads = unloads_before;
        original->callers[slot].start = object.start;
        original->callers[slot].end = object.end;
        original->callers[slot].function = function;
    }
    return function;
}
