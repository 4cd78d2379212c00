#include "interpose/runtime/relocations.h"

#include "interpose/arch/abi.h"
#include "interpose/runtime/fork_gate.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const struct link_map *library;
    mt_stand_in_finder *find;
    void *context;
    uintptr_t bias;
    uintptr_t protected_start, protected_end; /* the pages made read-only after relocation */
} redirection;

static uintptr_t value_of(const struct link_map *library, ElfW(Sxword) tag) {
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag)
            return entry->d_un.d_val;
    return 0;
}

/* The loader adds the load address to these entries only if the dynamic section is writable. */
const void *mt_dynamic_table(const struct link_map *library, ElfW(Sxword) tag) {
    uintptr_t address = value_of(library, tag);
    return (const void *)(address && address < library->l_addr ? address + library->l_addr : address);
}

static uintptr_t page_of(uintptr_t address) {
    return address & -(uintptr_t)getpagesize();
}

static int find_protected_pages(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    redirection *work = data;
    if (info->dlpi_addr != work->bias)
        return 0;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
        if (segment->p_type == PT_GNU_RELRO) {
            work->protected_start = page_of(info->dlpi_addr + segment->p_vaddr);
            work->protected_end = page_of(info->dlpi_addr + segment->p_vaddr + segment->p_memsz);
        }
    return 1;
}

static void redirect(const redirection *work, uintptr_t *slot, uintptr_t stand_in) {
    void *page = (void *)page_of((uintptr_t)slot);
    bool is_protected = (uintptr_t)slot >= work->protected_start && (uintptr_t)slot < work->protected_end;
    /* An empty slot is a weak import that the library must go on finding absent. */
    if (!*slot || *slot == stand_in || (is_protected && mprotect(page, 1, PROT_READ | PROT_WRITE) != 0))
        return;
    __atomic_store_n(slot, stand_in, __ATOMIC_RELEASE);
    if (is_protected)
        mprotect(page, 1, PROT_READ);
}

static void redirect_table(const redirection *work, ElfW(Sxword) table, ElfW(Sxword) size) {
    const struct link_map *library = work->library;
    const ElfW(Rela) *relocations = mt_dynamic_table(library, table);
    const ElfW(Sym) *symbols = mt_dynamic_table(library, DT_SYMTAB);
    const char *names = mt_dynamic_table(library, DT_STRTAB);
    size_t count = relocations && symbols && names ? value_of(library, size) / sizeof *relocations : 0;
    for (size_t i = table == DT_RELA ? value_of(library, DT_RELACOUNT) : 0; i < count; i++) {
        uint64_t type = ELF64_R_TYPE(relocations[i].r_info);
        if (type != MT_JUMP_SLOT && type != MT_GLOBAL_DATA)
            continue;
        uintptr_t stand_in =
            work->find(names + symbols[ELF64_R_SYM(relocations[i].r_info)].st_name, work->context);
        if (stand_in)
            redirect(work, (uintptr_t *)(library->l_addr + relocations[i].r_offset), stand_in);
    }
}

void mt_redirect_library(const struct link_map *library, mt_stand_in_finder *find, void *context) {
    redirection work = {library, find, .context = context, .bias = library->l_addr};
    mt_each_loaded_object(find_protected_pages, &work);
    redirect_table(&work, DT_JMPREL, DT_PLTRELSZ);
    redirect_table(&work, DT_RELA, DT_RELASZ);
}

bool mt_redirect_slot(uintptr_t bias, uintptr_t *slot, uintptr_t stand_in) {
    redirection work = {.bias = bias};
    if (mt_each_loaded_object(find_protected_pages, &work))
        redirect(&work, slot, stand_in);
    return *slot == stand_in;
}

typedef struct {
    uintptr_t address;
    int protection; /* 0 until it is found */
} page_search;

static int find_protection(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    page_search *search = data;
    for (const ElfW(Phdr) *segment = info->dlpi_phdr; segment < info->dlpi_phdr + info->dlpi_phnum; segment++)
        if (segment->p_type == PT_LOAD &&
            search->address - (info->dlpi_addr + segment->p_vaddr) < segment->p_memsz)
            search->protection = PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                                 (segment->p_flags & PF_X ? PROT_EXEC : 0);
    return search->protection;
}

void mt_redirect_export(const void *function, const char *name, const void *stand_in) {
    Dl_info owner;
    ElfW(Sym) *symbol = NULL;
    if (!dladdr1(function, &owner, (void **)&symbol, RTLD_DL_SYMENT) || !symbol || !owner.dli_sname ||
        strcmp(owner.dli_sname, name) != 0)
        return;
    page_search table = {.address = (uintptr_t)&symbol->st_value};
    void *page = (void *)page_of(table.address);
    /* The page may hold code as well, which other threads are running. */
    if (!mt_each_loaded_object(find_protection, &table) ||
        mprotect(page, 1, table.protection | PROT_WRITE) != 0)
        return;
    __atomic_store_n(&symbol->st_value, symbol->st_value + ((uintptr_t)stand_in - (uintptr_t)function),
                     __ATOMIC_RELEASE);
    mprotect(page, 1, table.protection);
}
