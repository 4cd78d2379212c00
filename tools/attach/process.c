#include "tools/attach/process.h"

#include <dirent.h>

const char *mt_status_of(pid_t pid, const char *name) {
    const char *heading = mt_format("\n%s:\t", name);
    char *status = mt_read_proc(pid, "status", &(size_t){0}), *line = status ? strstr(status, heading) : NULL;
    line = line ? line + strlen(heading) : "";
    const char *value = mt_format("%.*s", (int)strcspn(line, "\n"), line);
    free(status);
    return value;
}

pid_t mt_parent_of(pid_t pid) {
    return (pid_t)strtol(mt_status_of(pid, "PPid"), NULL, 10);
}

bool mt_descends_from(pid_t pid, pid_t ancestor) {
    while ((pid = mt_parent_of(pid)) > 0)
        if (pid == ancestor)
            return true;
    return false;
}

const char *mt_command_of(pid_t pid) {
    size_t size = 0;
    char *words = mt_read_proc(pid, "cmdline", &size);
    for (size_t i = 0; words && i + 1 < size; i++)
        if (!words[i])
            words[i] = ' ';
    const char *command = mt_intern(words ? words : "");
    free(words);
    return command;
}

static int by_number(const void *a, const void *b) {
    return *(const pid_t *)a - *(const pid_t *)b;
}

mt_pids mt_pids_in(const char *folder) {
    mt_pids pids = {0};
    DIR *listing = opendir(folder);
    for (const struct dirent *file; listing && (file = readdir(listing));)
        if (file->d_name[0] >= '1' && file->d_name[0] <= '9')
            *MT_APPEND(pids) = (pid_t)strtol(file->d_name, NULL, 10);
    if (listing)
        closedir(listing);
    MT_SORT(pids, by_number);
    return pids;
}

static char *past_word(char *text) {
    text += strcspn(text, " ");
    return text + strspn(text, " ");
}

/* A line is: start-end permissions offset device inode path */
bool mt_read_mappings(pid_t pid, mt_mappings *mappings) {
    *mappings = (mt_mappings){0};
    char *text = mt_read_proc(pid, "maps", &(size_t){0}), *rest = text;
    if (!text)
        return false;
    for (char *line; (line = strsep(&rest, "\n")) && *line;) {
        char *dash, *permissions = past_word(line), *offset = past_word(permissions);
        uint64_t start = strtoull(line, &dash, 16);
        *MT_APPEND(*mappings) =
            (mt_mapping){start, strtoull(dash + 1, NULL, 16), strtoull(offset, NULL, 16),
                         permissions[2] == 'x', mt_intern(past_word(past_word(past_word(offset))))};
    }
    free(text);
    return true;
}

const mt_mapping *mt_mapping_at(const mt_mappings *mappings, uint64_t address) {
    for (size_t i = 0; i < mappings->count; i++)
        if (address >= mappings->items[i].start && address < mappings->items[i].end)
            return &mappings->items[i];
    return NULL;
}

const mt_mapping *mt_mapping_named(const mt_mappings *mappings, const char *part_of_path) {
    for (size_t i = 0; i < mappings->count; i++)
        if (strstr(mappings->items[i].path, part_of_path))
            return &mappings->items[i];
    return NULL;
}
