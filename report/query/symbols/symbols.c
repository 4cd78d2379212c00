#include "report/query/symbols/symbols.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>

char *demangle(const char *name, char *buffer, size_t *length, int *status) __asm__("__cxa_demangle");

typedef struct {
    uint64_t start, size;
    const char *name;
    const char *readable; /* once it has been asked for, since demangling is slow */
} symbol;

typedef struct {
    Dwfl_Module *module; /* NULL if the library is missing or has changed */
    bool is_indexed;
    MT_LIST(symbol) symbols;
} library;

/* Shared by all ranks and runs, and kept until the command ends. The lock covers libdw too. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MT_LIST(library) libraries;
static mt_keys library_keys;

static bool has_build_id(Dwfl_Module *module, const char *expected) {
    const unsigned char *bytes;
    GElf_Addr address;
    int length = dwfl_module_build_id(module, &bytes, &address);
    char actual[129] = "";
    for (size_t i = 0; (int)i < length && i < sizeof actual / 2; i++)
        sprintf(actual + 2 * i, "%02x", bytes[i]);
    return strcmp(actual, expected) == 0;
}

static Dwfl_Module *open_library(const char *path, const char *build_id) {
    static const Dwfl_Callbacks callbacks = {.find_elf = dwfl_build_id_find_elf,
                                             .find_debuginfo = dwfl_standard_find_debuginfo};
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return NULL;
    unsetenv("DEBUGINFOD_URLS"); /* Some systems set it, and libdw would then go to the network. */
    Dwfl *files = dwfl_begin(&callbacks);
    if (!files)
        return NULL;
    Dwfl_Module *module = dwfl_report_elf(files, path, path, -1, 0, true);
    dwfl_report_end(files, NULL, NULL);
    if (module && has_build_id(module, build_id))
        return module;
    dwfl_end(files);
    return NULL;
}

static library *library_for(const mt_reader *reader, const mt_native_frame *frame) {
    const mt_library *recorded = mt_definition(reader, MT_LIBRARY, frame->library);
    struct {
        const char *path, *build_id;
    } key = {mt_intern(mt_string(reader, recorded->path)), mt_intern(mt_string(reader, recorded->build_id))};
    size_t known = libraries.count;
    library *found = MT_ROW(libraries, library_keys, key);
    if (libraries.count > known)
        found->module = open_library(key.path, key.build_id);
    return found;
}

static int by_start(const void *a, const void *b) {
    return mt_compare(((const symbol *)a)->start, ((const symbol *)b)->start);
}

/* libdw searches the whole symbol table for each address, and PyTorch's have 200,000 entries. */
static void index_symbols(library *unindexed) {
    unindexed->is_indexed = true;
    for (int i = 1, count = dwfl_module_getsymtab(unindexed->module); i < count; i++) {
        GElf_Sym entry;
        GElf_Addr start;
        const char *name = dwfl_module_getsym_info(unindexed->module, i, &entry, &start, NULL, NULL, NULL);
        if (name && GELF_ST_TYPE(entry.st_info) == STT_FUNC && entry.st_size > 0)
            *MT_APPEND(unindexed->symbols) = (symbol){start, entry.st_size, .name = name};
    }
    if (unindexed->symbols.count > 0)
        qsort(unindexed->symbols.items, unindexed->symbols.count, sizeof(symbol), by_start);
}

static void drop_parameters(char *name) {
    char *at = strrchr(name, ')');
    for (int depth = 0; at && at > name; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0) {
            *at = '\0';
            return;
        }
    }
}

static const char *readable(const char *name) {
    char *demangled = name && mt_starts_with(name, "_Z") ? demangle(name, NULL, NULL, &(int){0}) : NULL;
    if (!demangled)
        return mt_intern(name);
    drop_parameters(demangled);
    const char *interned = mt_intern(demangled);
    free(demangled);
    return interned;
}

/* A return address may lie just past the call's line, or its function. */
static uint64_t call_address(const mt_native_frame *frame) {
    return frame->offset - 1;
}

static int against_symbol(const void *address, const void *candidate) {
    uint64_t wanted = *(const uint64_t *)address;
    const symbol *function = candidate;
    return wanted < function->start ? -1 : wanted - function->start >= function->size;
}

static const char *function_at(const mt_reader *reader, const mt_native_frame *frame) {
    library *owner = library_for(reader, frame);
    if (owner->module && !owner->is_indexed)
        index_symbols(owner);
    if (owner->symbols.count == 0)
        return NULL;
    symbol *found = bsearch(&(uint64_t){call_address(frame)}, owner->symbols.items, owner->symbols.count,
                            sizeof *found, against_symbol);
    if (found && !found->readable)
        found->readable = readable(found->name);
    return found ? found->readable : NULL;
}

/* NULL unless a snapshot gave it. */
static const char *given_function(const mt_reader *reader, const mt_native_frame *frame) {
    const mt_library *recorded = mt_definition(reader, MT_LIBRARY, frame->library);
    if (!recorded->function)
        return NULL;
    char *name = mt_checked(strdup(mt_string(reader, recorded->function)));
    drop_parameters(name);
    const char *interned = mt_intern(name);
    free(name);
    return interned;
}

bool mt_may_be_in_torch_cpu(const mt_reader *reader, const mt_native_frame *frame) {
    const mt_library *recorded = mt_definition(reader, MT_LIBRARY, frame->library);
    return recorded->function || mt_starts_with(basename(mt_string(reader, recorded->path)), "libtorch_cpu");
}

const char *mt_function_at(const mt_reader *reader, const mt_native_frame *frame) {
    const char *given = given_function(reader, frame);
    if (given)
        return given;
    pthread_mutex_lock(&lock);
    const char *function = function_at(reader, frame);
    pthread_mutex_unlock(&lock);
    return function;
}

const char *mt_library_of(const mt_reader *reader, const mt_native_frame *frame) {
    return mt_string(reader, ((const mt_library *)mt_definition(reader, MT_LIBRARY, frame->library))->path);
}

static const char *text_attribute(Dwarf_Die *entry, unsigned name) {
    return dwarf_formstring(dwarf_attr_integrate(entry, name, &(Dwarf_Attribute){0}));
}

static uint64_t number_attribute(Dwarf_Die *entry, unsigned name) {
    Dwarf_Word value = 0;
    dwarf_formudata(dwarf_attr(entry, name, &(Dwarf_Attribute){0}), &value);
    return value;
}

static const char *source_path(Dwarf_Die *unit, const char *file) {
    const char *folder = file && file[0] != '/' ? text_attribute(unit, DW_AT_comp_dir) : NULL;
    return folder ? mt_format("%s/%s", folder, file) : mt_intern(file);
}

/* Appends each inlined call, and moves `place` out to where the outermost of them was made. */
static void unfold_inlined(Dwarf_Die *unit, Dwarf_Addr address, mt_frame *place, mt_frames *out) {
    Dwarf_Die *innermost = NULL, *scopes = NULL;
    Dwarf_Files *files;
    int count = dwarf_getsrcfiles(unit, &files, NULL) == 0 && dwarf_getscopes(unit, address, &innermost) > 0
                    ? dwarf_getscopes_die(innermost, &scopes)
                    : 0;
    for (int i = 0; i < count; i++) {
        if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
            continue;
        const char *linkage_name = text_attribute(&scopes[i], DW_AT_linkage_name);
        place->function = readable(linkage_name ? linkage_name : text_attribute(&scopes[i], DW_AT_name));
        *MT_APPEND(*out) = *place;
        place->file = source_path(
            unit, dwarf_filesrc(files, number_attribute(&scopes[i], DW_AT_call_file), NULL, NULL));
        place->line = number_attribute(&scopes[i], DW_AT_call_line);
    }
    free(innermost);
    free(scopes);
}

void mt_symbolise(const mt_reader *reader, const mt_native_frame *frame, mt_frames *out) {
    mt_frame place = {.function = given_function(reader, frame)};
    if (place.function) {
        place.file = mt_intern(mt_library_of(reader, frame));
        *MT_APPEND(*out) = place;
        return;
    }
    pthread_mutex_lock(&lock);
    Dwfl_Module *module = library_for(reader, frame)->module;
    Dwarf_Addr bias, address = call_address(frame);
    Dwarf_Die *unit = module ? dwfl_module_addrdie(module, address, &bias) : NULL;
    Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
    int number;
    if (line && dwarf_lineno(line, &number) == 0) {
        place.file = source_path(unit, dwarf_linesrc(line, NULL, NULL));
        place.line = (uint64_t)number;
        unfold_inlined(unit, address - bias, &place, out);
    }
    if (!place.file)
        place =
            (mt_frame){.file = mt_intern(frame->library ? mt_library_of(reader, frame) : "(generated code)")};
    place.function = function_at(reader, frame);
    pthread_mutex_unlock(&lock);
    if (!place.function)
        place.function = mt_format("+0x%" PRIx64, frame->offset);
    *MT_APPEND(*out) = place;
}
