#include "interpose/runtime/mappings.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static mt_mapping_name from_list(uintptr_t address) {
    mt_mapping_name name = {""};
    FILE *list = fopen("/proc/self/maps", "re");
    if (!list)
        return name;
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, list) > 0;) {
        char *dash;
        uintptr_t start = strtoull(line, &dash, 16);
        if (address >= strtoull(dash + 1, NULL, 16))
            continue;
        const char *path = address >= start ? strchr(line, '/') : NULL;
        if (path)
            snprintf(name.text, sizeof name.text, "%.*s", (int)strcspn(path, "\n"), path);
        break;
    }
    free(line);
    fclose(list);
    return name;
}

mt_mapping_name mt_name_of_mapping(uintptr_t address, uint64_t size) {
    char link[64];
    uintptr_t page = (uintptr_t)getpagesize();
    snprintf(link, sizeof link, "/proc/self/map_files/%" PRIxPTR "-%" PRIxPTR, address,
             (address + size + page - 1) / page * page);
    mt_mapping_name name = {""};
    return readlink(link, name.text, sizeof name.text - 1) > 0 ? name : from_list(address);
}
