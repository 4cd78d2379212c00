/* Landlock's declarations are repeated, since older headers lack them. */
#include "tools/sandbox/landlock.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { CREATE_RULESET_CALL = 444, ADD_RULE_CALL, RESTRICT_SELF_CALL };
enum { ASK_VERSION = 1, PATH_BENEATH = 1, VERSION_THAT_STOPS_TRUNCATION = 3 };

/* Writing and truncating; and besides those, removing, making and moving. */
enum { FILE_CHANGES = 1 << 1 | 1 << 14, ALL_CHANGES = FILE_CHANGES | 0x3ff << 4 };

static bool allow(int ruleset, const char *path, uint64_t access) {
    struct __attribute__((packed)) {
        uint64_t access;
        int32_t descriptor;
    } rule = {access, open(path, O_PATH | O_CLOEXEC)};
    bool is_allowed = rule.descriptor >= 0 && syscall(ADD_RULE_CALL, ruleset, PATH_BENEATH, &rule, 0) == 0;
    if (rule.descriptor >= 0)
        close(rule.descriptor);
    return is_allowed;
}

/* One by one, since a rule for /dev would cover the files in /dev/shm. */
static void allow_devices(int ruleset) {
    glob_t found;
    if (glob("/dev/*", 0, NULL, &found) != 0)
        return;
    struct stat status;
    for (char **path = found.gl_pathv; *path; path++)
        if (lstat(*path, &status) == 0 && S_ISCHR(status.st_mode) && !mt_starts_with(*path, "/dev/nvidia"))
            allow(ruleset, *path, FILE_CHANGES);
    globfree(&found);
    allow(ruleset, "/dev/pts", FILE_CHANGES);
}

/* A script may open its redirected output again, as /dev/stdout. */
static void allow_streams(int ruleset) {
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        if ((fcntl(stream, F_GETFL) & O_ACCMODE) != O_RDONLY)
            allow(ruleset, mt_format("/proc/self/fd/%d", stream), FILE_CHANGES);
}

bool mt_has_landlock(void) {
    return syscall(CREATE_RULESET_CALL, NULL, 0, ASK_VERSION) >= VERSION_THAT_STOPS_TRUNCATION;
}

bool mt_refuse_writes(const mt_sandbox *sandbox) {
    int ruleset = (int)syscall(CREATE_RULESET_CALL, &(uint64_t){ALL_CHANGES}, sizeof(uint64_t), 0);
    bool is_done = ruleset >= 0 && allow(ruleset, sandbox->scratch, ALL_CHANGES) &&
                   allow(ruleset, "/proc", FILE_CHANGES);
    MT_EACH(folder, sandbox->writable)
        is_done = is_done && allow(ruleset, *folder, ALL_CHANGES);
    allow_devices(ruleset);
    allow_streams(ruleset);
    return is_done && setenv("TMPDIR", sandbox->scratch, 1) == 0 &&
           prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && syscall(RESTRICT_SELF_CALL, ruleset, 0) == 0;
}
