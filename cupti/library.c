#include "cupti/library.h"

#include "base/text.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#define CUPTI_STEM "libcupti"
#define RUNTIME_STEM "libcudart.so."
#define PACKAGES "-packages/"

/* What the job's libraries say about where its CUDA comes from. */
typedef struct {
    char cupti[PATH_MAX], runtime_folder[PATH_MAX], packages[PATH_MAX], program_folder[PATH_MAX];
    char release[8]; /* the runtime's major number */
} clues;

static void copy_up_to(char out[PATH_MAX], const char *path, const char *end) {
    snprintf(out, PATH_MAX, "%.*s", (int)(end - path), path);
}

static int gather_clues(struct dl_phdr_info *info, size_t size, void *data) {
    (void)size;
    clues *found = data;
    const char *path = info->dlpi_name, *file = basename(path), *packages = strstr(path, PACKAGES);
    if (mt_starts_with(file, CUPTI_STEM))
        copy_up_to(found->cupti, path, path + strlen(path));
    if (mt_starts_with(file, RUNTIME_STEM)) {
        copy_up_to(found->runtime_folder, path, file);
        sscanf(file + strlen(RUNTIME_STEM), "%7[0-9]", found->release);
    }
    if (packages) /* The package loaded last is the one that is starting CUDA. */
        copy_up_to(found->packages, path, packages + strlen(PACKAGES));
    return 0;
}

static void *open_library(const char *path) {
    return dlopen(path, RTLD_NOW | RTLD_LOCAL);
}

/* The folder is taken literally, and what is below it is a pattern. */
static void *open_below(const char *folder, const char *below, const char *release) {
    if (!folder || !*folder || strlen(folder) >= PATH_MAX)
        return NULL;
    char pattern[2 * PATH_MAX + 128], *end = pattern;
    for (; *folder; *end++ = *folder++)
        if (strchr("*?[\\", *folder))
            *end++ = '\\';
    snprintf(end, 128, "/%s/" CUPTI_STEM ".so.%s*", below, release);
    glob_t matches;
    void *handle = NULL;
    if (glob(pattern, 0, NULL, &matches) == 0)
        for (size_t i = 0; i < matches.gl_pathc && !handle; i++)
            handle = open_library(matches.gl_pathv[i]);
    globfree(&matches);
    return handle;
}

static void *open_in_library_path(const char *release) {
    void *handle = NULL;
    for (const char *rest = getenv("LD_LIBRARY_PATH"); rest && *rest && !handle; rest += *rest == ':') {
        char folder[PATH_MAX];
        const char *end = strchrnul(rest, ':');
        copy_up_to(folder, rest, end);
        handle = open_below(folder, ".", release);
        rest = end;
    }
    return handle;
}

/* Python's packages come first: a later `import torch` gets whichever copy has taken the soname. */
static void *search(const clues *found, const char *release) {
    const char *const jobs_own[][2] = {
        {found->packages, "nvidia/*/lib"},
        {found->program_folder, "../lib/python3*/site-packages/nvidia/*/lib"},
        {found->runtime_folder, "."},
        {found->runtime_folder, "../../cuda_cupti/lib"},
        {found->runtime_folder, "../extras/CUPTI/lib64"},
    };
    const char *const toolkits[][2] = {
        {getenv("CONDA_PREFIX"), "lib"},
        {getenv("CUDA_HOME"), "lib64"},
        {getenv("CUDA_HOME"), "extras/CUPTI/lib64"},
        {"/usr/local/cuda", "lib64"},
        {"/usr/local/cuda", "extras/CUPTI/lib64"},
    };
    void *handle = NULL;
    for (size_t i = 0; i < sizeof jobs_own / sizeof *jobs_own && !handle; i++)
        handle = open_below(jobs_own[i][0], jobs_own[i][1], release);
    if (!handle)
        handle = open_in_library_path(release);
    for (size_t i = 0; i < sizeof toolkits / sizeof *toolkits && !handle; i++)
        handle = open_below(toolkits[i][0], toolkits[i][1], release);
    return handle;
}

static void *find(void) {
    static clues found; /* Too large for a small stack, and we are called once. */
    dl_iterate_phdr(gather_clues, &found);
    if (*found.cupti)
        return open_library(found.cupti);
    const char *program = (const char *)getauxval(AT_EXECFN);
    if (program)
        copy_up_to(found.program_folder, program, basename(program));
    void *handle = search(&found, found.release);
    if (!handle && *found.release)
        handle = search(&found, "");
    static const char *const sonames[] = {"libcupti.so.13", "libcupti.so.12", "libcupti.so.11.8"};
    for (size_t i = 0; i < sizeof sonames / sizeof *sonames && !handle; i++)
        handle = open_library(sonames[i]);
    return handle;
}

/* The CUPTI that the job's own calls reach. RTLD_NEXT finds it if we were preloaded, but not after an
 * attach. */
static void *find_global(void) {
    if (dlsym(RTLD_NEXT, "cuptiSubscribe"))
        return RTLD_NEXT;
    void *program = dlopen(NULL, RTLD_LAZY), *function = dlsym(program, "cuptiSubscribe");
    Dl_info owner;
    return function && dladdr(function, &owner) && strstr(owner.dli_fname, CUPTI_STEM) ? program : NULL;
}

bool mt_find_cupti(const char *path, void **handle) {
    *handle = path ? open_library(path) : find_global();
    if (!path && !*handle)
        *handle = find();
    dlerror(); /* Clears the error, which the job's next dlerror would otherwise get. */
    return *handle != NULL;
}

bool mt_is_driver_new_enough(const void *in_cupti) {
    enum { FIRST_FRAGILE_RELEASE = 13, FIRST_YEAR = 2000 };
    Dl_info cupti;
    const char *number = dladdr(in_cupti, &cupti) ? strstr(basename(cupti.dli_fname), ".so.") : NULL;
    long release = number ? strtol(number + strlen(".so."), NULL, 10) : 0;
    if (number && release < FIRST_FRAGILE_RELEASE)
        return true;
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    int (*get_version)(int *version) = driver ? dlsym(driver, "cuDriverGetVersion") : NULL;
    dlerror();
    int version;
    /* A toolkit's file is numbered by year, and only its links by release. */
    return get_version && get_version(&version) == 0 && (release >= FIRST_YEAR || version / 1000 >= release);
}

bool mt_is_called_by_cupti(void) {
    void *frames[32];
    for (int i = backtrace(frames, sizeof frames / sizeof *frames); i-- > 0;) {
        Dl_info owner;
        if (dladdr(frames[i], &owner) && mt_starts_with(basename(owner.dli_fname), CUPTI_STEM))
            return true;
    }
    return false;
}
