#include "tools/attach/remote_libc.h"

#include "tools/arch/processor.h"

#include <elf.h>
#include <unistd.h>

typedef struct {
    int memory;
    uint64_t base, hash_table, symbols, names;
} library;

static bool peek(const library *in, uint64_t address, void *out, size_t size) {
    return pread(in->memory, out, size, (off_t)address) == (ssize_t)size;
}

static uint32_t word_at(const library *in, uint64_t address) {
    uint32_t word;
    return peek(in, address, &word, sizeof word) ? word : 0;
}

static bool find_tables(library *in) {
    Elf64_Ehdr header;
    Elf64_Phdr segment = {0};
    if (!peek(in, in->base, &header, sizeof header) || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_machine != MT_ELF_MACHINE)
        return false;
    for (unsigned i = 0; segment.p_type != PT_DYNAMIC; i++)
        if (i == header.e_phnum ||
            !peek(in, in->base + header.e_phoff + i * sizeof segment, &segment, sizeof segment))
            return false;
    Elf64_Dyn entry;
    for (uint64_t at = in->base + segment.p_vaddr; peek(in, at, &entry, sizeof entry) && entry.d_tag;
         at += sizeof entry) {
        uint64_t address = entry.d_un.d_ptr < in->base ? in->base + entry.d_un.d_ptr : entry.d_un.d_ptr;
        in->hash_table = entry.d_tag == DT_GNU_HASH ? address : in->hash_table;
        in->symbols = entry.d_tag == DT_SYMTAB ? address : in->symbols;
        in->names = entry.d_tag == DT_STRTAB ? address : in->names;
    }
    return in->hash_table && in->symbols && in->names;
}

/* Searches the GNU hash table: a header, a filter, the buckets, and a word for each symbol. 0 if absent. */
static uint64_t find_function(const library *in, const char *name) {
    struct {
        uint32_t buckets, first_symbol, filter_words, shift;
    } header;
    if (!peek(in, in->hash_table, &header, sizeof header) || header.buckets == 0)
        return 0;
    uint32_t hash = 5381;
    for (const char *letter = name; *letter; letter++)
        hash = hash * 33 + (unsigned char)*letter;
    uint64_t buckets = in->hash_table + sizeof header + header.filter_words * sizeof(uint64_t);
    uint64_t chain = buckets + header.buckets * sizeof hash;
    for (uint32_t index = word_at(in, buckets + hash % header.buckets * sizeof hash); index; index++) {
        Elf64_Sym symbol;
        char found[32];
        if (!peek(in, in->symbols + index * sizeof symbol, &symbol, sizeof symbol) ||
            !peek(in, in->names + symbol.st_name, found, sizeof found))
            return 0;
        if (strncmp(found, name, sizeof found) == 0 && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC)
            return in->base + symbol.st_value;
        if (word_at(in, chain + (index - header.first_symbol) * sizeof hash) & 1)
            break;
    }
    return 0;
}

static uint64_t find_sigreturn(const library *in, const mt_mapping *code) {
    size_t size = code->end - code->start;
    char *bytes = mt_allocate(size, 1);
    const char *found = peek(in, code->start, bytes, size)
                            ? memmem(bytes, size, MT_SIGRETURN_CODE, sizeof MT_SIGRETURN_CODE - 1)
                            : NULL;
    uint64_t address = found ? code->start + (uint64_t)(found - bytes) : 0;
    free(bytes);
    return address;
}

static const mt_mapping *find_vdso(const mt_mappings *mappings) {
    MT_EACH(each, *mappings)
        if (strcmp(each->path, "[vdso]") == 0)
            return each;
    return NULL;
}

static bool is_libc(const mt_mapping *mapping) {
    return mt_starts_with(basename(mapping->path), "libc.so.6") ||
           mt_starts_with(basename(mapping->path), "libc-2.");
}

/* libc is found by its executable mapping, since the file may also be mapped as data. */
bool mt_find_remote_libc(int memory, const mt_mappings *mappings, mt_remote_libc *libc) {
    library found = {.memory = memory};
    MT_EACH(each, *mappings) {
        if (is_libc(each) && each->offset == 0)
            found.base = each->start;
        if (!is_libc(each) || !each->is_executable || !find_tables(&found))
            continue;
        libc->dlopen = find_function(&found, "dlopen");
        if (!libc->dlopen) /* Before glibc 2.34. */
            libc->dlopen = find_function(&found, "__libc_dlopen_mode");
        const mt_mapping *code = MT_SIGRETURN_IS_IN_VDSO ? find_vdso(mappings) : each;
        libc->sigreturn = code && libc->dlopen && mt_mapping_at(mappings, libc->dlopen) == each
                              ? find_sigreturn(&found, code)
                              : 0;
        if (libc->sigreturn)
            return true;
    }
    return false;
}
