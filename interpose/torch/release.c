#include "interpose/torch/release.h"

#include "interpose/core/loader.h"

#include <stdio.h>
#include <string.h>

/* How the paths of a package's libraries go on after its folder, best first. Only PyPI's wheels keep
 * libc10.so there: conda-forge and Debian have it in a lib folder of their own. But Python loads torch._C
 * from the package in every layout, and by the same path as its frames have, whatever links that goes
 * through. The others serve while torch is still being imported, and where a build keeps torch._C apart from
 * version.py. */
static const char *const members[] = {"/_C.", "/lib/libtorch_global_deps.so", "/lib/libtorch_python.so",
                                      "/lib/libc10.so"};

static bool read_version(const char *folder, char version[64]) {
    char path[PATH_MAX + sizeof "/version.py"], line[256];
    snprintf(path, sizeof path, "%s/version.py", folder);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool is_found = false;
    while (!is_found && fgets(line, sizeof line, file))
        is_found = sscanf(line, "__version__%*[^'\"]%*1['\"]%63[-+.0-9A-Za-z]", version) == 1;
    fclose(file);
    return is_found;
}

/* Cuts the path down to the package's folder, if it is that member's. Other packages have a _C too. */
static bool cut_to_package(char *path, const char *member) {
    char *last = NULL;
    for (char *at = path; (at = strstr(at, member)); at++)
        last = at;
    if (!last || strchr(last + strlen(member), '/'))
        return false;
    *last = '\0';
    return member != members[0] || strcmp(basename(path), "torch") == 0;
}

bool mt_find_torch_release(mt_torch_release *release) {
    char path[PATH_MAX];
    for (size_t i = 0; i < sizeof members / sizeof *members; i++) {
        for (int index = 0; mt_nth_object_name(index, path); index++) {
            if (cut_to_package(path, members[i]) && read_version(path, release->version)) {
                snprintf(release->folder, sizeof release->folder, "%s", path);
                return true;
            }
        }
    }
    return false;
}
