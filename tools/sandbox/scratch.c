#include "tools/sandbox/scratch.h"

#include "base/keys.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "memtrace-scratch-"

/* Made once the lock is held, so that a folder that is still being made is not taken for an abandoned one. */
#define LOCKED "locked"

static int lock = -1;

/* /var/tmp comes first, since /tmp is often in RAM. */
mt_error mt_make_scratch(const char **scratch) {
    const char *const parents[] = {"/var/tmp", getenv("TMPDIR"), "/tmp"};
    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++) {
        char path[PATH_MAX], real[PATH_MAX];
        if (!parents[i] || snprintf(path, sizeof path, "%s/" PREFIX "XXXXXX", parents[i]) >= PATH_MAX ||
            !mkdtemp(path) || !realpath(path, real))
            continue;
        lock = open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        if (flock(lock, LOCK_EX) == 0)
            mkdirat(lock, LOCKED, 0700);
        *scratch = mt_intern(real);
        return NULL;
    }
    return mt_format("cannot make a scratch folder (%s). Set TMPDIR to one that you can write.",
                     strerror(errno));
}

int mt_scratch_lock(void) {
    return lock;
}

void mt_sweep_scratch(const char *scratch) {
    glob_t found;
    if (glob(mt_format("%.*s??????", (int)(strlen(scratch) - strlen("XXXXXX")), scratch), 0, NULL, &found))
        return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int folder = open(found.gl_pathv[i], O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        struct stat status;
        if (folder < 0)
            continue;
        if (fstat(folder, &status) == 0 && status.st_uid == geteuid() &&
            faccessat(folder, LOCKED, F_OK, 0) == 0 && flock(folder, LOCK_EX | LOCK_NB) == 0)
            mt_remove_tree(found.gl_pathv[i]);
        close(folder);
    }
    globfree(&found);
}

void mt_remove_tree(const char *path) {
    FTS *tree = fts_open((char *[]){(char *)path, NULL}, FTS_PHYSICAL | FTS_XDEV, NULL);
    for (const FTSENT *entry; tree && (entry = fts_read(tree));) {
        if (entry->fts_info == FTS_D) /* Overlayfs leaves folders that not even their owner may enter. */
            chmod(entry->fts_accpath, 0700);
        else
            remove(entry->fts_accpath);
    }
    if (tree)
        fts_close(tree);
}
