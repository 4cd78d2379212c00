#include "interpose/runtime/virtual_calls.h"

#include "interpose/runtime/loader.h"
#include "interpose/runtime/relocations.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* An object points past the two words with which its class's table begins. */
enum { TABLE_HEAD = 2, LARGEST_SECTION = 16 << 20 };

typedef struct {
    ElfW(Sym) * items;
    size_t count;
    char *names;
    size_t names_size;
} symbols;

/* Read and not mapped, since the file may be cut short meanwhile. A zero follows. Free it. */
static void *read_part(int file, uint64_t offset, uint64_t size) {
    void *bytes = size <= LARGEST_SECTION ? calloc(size + 1, 1) : NULL;
    if (bytes && pread(file, bytes, size, (off_t)offset) == (ssize_t)size)
        return bytes;
    free(bytes);
    return NULL;
}

static symbols read_symbols(int file) {
    symbols found = {0};
    ElfW(Ehdr) header;
    if (pread(file, &header, sizeof header, 0) != sizeof header)
        return found;
    ElfW(Shdr) *sections = read_part(file, header.e_shoff, header.e_shnum * sizeof *sections);
    for (size_t i = 0; sections && i < header.e_shnum; i++) {
        if (sections[i].sh_type != SHT_SYMTAB || sections[i].sh_link >= header.e_shnum)
            continue;
        const ElfW(Shdr) *names = &sections[sections[i].sh_link];
        found.items = read_part(file, sections[i].sh_offset, sections[i].sh_size);
        found.names = read_part(file, names->sh_offset, names->sh_size);
        found.names_size = names->sh_size;
        found.count = found.items && found.names ? sections[i].sh_size / sizeof *found.items : 0;
        break;
    }
    free(sections);
    return found;
}

static const ElfW(Sym) * find_symbol(const symbols *all, const char *name) {
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].st_name < all->names_size && strcmp(all->names + all->items[i].st_name, name) == 0)
            return &all->items[i];
    return NULL;
}

/* NULL unless exactly one slot has it: a linker may fold functions that are alike. */
static uintptr_t *find_slot(uintptr_t *slots, size_t count, uintptr_t function) {
    uintptr_t *found = NULL;
    for (size_t i = 0; i < count; i++) {
        if (slots[i] == function && found)
            return NULL;
        found = slots[i] == function ? &slots[i] : found;
    }
    return found;
}

void mt_hook_virtual_calls(const void *object, const char *table, const mt_virtual_hook *hooks,
                           size_t count) {
    uintptr_t *slots = *(uintptr_t *const *)object - TABLE_HEAD;
    mt_loaded_object library;
    int file = mt_object_at((uintptr_t)slots, &library) ? open(library.name, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return;
    symbols all = read_symbols(file);
    close(file);
    const ElfW(Sym) *whole = find_symbol(&all, table);
    bool is_its_table = whole && library.bias + whole->st_value == (uintptr_t)slots &&
                        whole->st_size <= library.end - (uintptr_t)slots;
    for (const mt_virtual_hook *hook = hooks; is_its_table && hook < hooks + count; hook++) {
        const ElfW(Sym) *function = find_symbol(&all, hook->name);
        uintptr_t *slot =
            function ? find_slot(slots, whole->st_size / sizeof *slots, library.bias + function->st_value)
                     : NULL;
        if (!slot)
            continue;
        *hook->original = (void *)*slot;
        if (!mt_redirect_slot(library.bias, slot, (uintptr_t)hook->stand_in))
            *hook->original = NULL;
    }
    free(all.items);
    free(all.names);
}
