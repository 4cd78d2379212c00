#include "base/run_folder.h"

#include "base/launchers.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

void mt_fresh_run_name(char *name, size_t size) {
    time_t now = time(NULL);
    struct tm local;
    char date[32] = "";
    if (localtime_r(&now, &local))
        strftime(date, sizeof date, "%Y%m%d-%H%M%S", &local);
    snprintf(name, size, "memtrace-%s-%ld", date, (long)getpid());
}

void mt_default_run_name(char *name, size_t size) {
    char job[MT_JOB_NAME_SIZE];
    if (mt_launcher_job(job))
        snprintf(name, size, "memtrace-%s", job);
    else
        mt_fresh_run_name(name, size);
}

char *mt_absolute_path(const char *path) {
    if (path[0] == '/')
        return strdup(path);
    char folder[PATH_MAX], *absolute;
    if (!getcwd(folder, sizeof folder) || asprintf(&absolute, "%s/%s", folder[1] ? folder : "", path) < 0)
        return NULL;
    return absolute;
}

bool mt_make_folders(const char *path, bool *is_new) {
    *is_new = false;
    char prefix[PATH_MAX];
    if (snprintf(prefix, sizeof prefix, "%s/", path) >= (int)sizeof prefix) {
        errno = ENAMETOOLONG;
        return false;
    }
    for (char *slash = strchr(prefix + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        *is_new = mkdir(prefix, 0777) == 0;
        if (!*is_new && errno != EEXIST)
            return false;
        *slash = '/';
    }
    return access(prefix, W_OK | X_OK) == 0;
}

bool mt_make_private_folder(const char *folder) {
    struct stat status;
    return (mkdir(folder, S_IRWXU) == 0 || errno == EEXIST) && lstat(folder, &status) == 0 &&
           S_ISDIR(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & (S_IRWXG | S_IRWXO));
}
