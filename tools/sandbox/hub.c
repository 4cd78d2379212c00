#include "tools/sandbox/hub.h"

#include "base/file_copy.h"
#include "tools/launch.h"
#include "tools/sandbox/members.h"

#include <fcntl.h>
#include <fts.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *setting(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* The cache's folder, by huggingface_hub's own rules. */
static const char *hub_cache(const mt_sandbox *sandbox) {
    const char *home = setting("HOME") ? setting("HOME") : "";
    const char *path = setting("HF_HUB_CACHE")            ? setting("HF_HUB_CACHE")
                       : setting("HUGGINGFACE_HUB_CACHE") ? setting("HUGGINGFACE_HUB_CACHE")
                       : setting("HF_HOME")               ? mt_format("%s/hub", setting("HF_HOME"))
                       : setting("XDG_CACHE_HOME")
                           ? mt_format("%s/huggingface/hub", setting("XDG_CACHE_HOME"))
                           : "~/.cache/huggingface/hub";
    return mt_starts_with(path, "~/") ? mt_format("%s%s", home, path + 1)
           : path[0] == '/'           ? path
                                      : mt_format("%s/%s", sandbox->here, path);
}

static void bypass_proxies(void) {
    const char *list = setting("no_proxy") ? setting("no_proxy") : setting("NO_PROXY");
    list = !list ? "127.0.0.1" : strcmp(list, "*") == 0 ? "*" : mt_format("%s,127.0.0.1", list);
    setenv("no_proxy", list, 1);
    setenv("NO_PROXY", list, 1);
}

int mt_open_hub_gateway(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int listening = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listening, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listening, SOMAXCONN) != 0 ||
        getsockname(listening, (struct sockaddr *)&address, &(socklen_t){sizeof address}) != 0) {
        close(listening);
        return -1;
    }
    setenv("HF_ENDPOINT", mt_format("http://127.0.0.1:%u", ntohs(address.sin_port)), 1);
    setenv("HF_HUB_DISABLE_XET", "1", 1); /* Xet has servers of its own. */
    setenv("HF_HUB_DISABLE_TELEMETRY", "1", 1);
    setenv("MEMTRACE_SANDBOX_OFFLINE", "1", 1); /* For vgpu/python/memtrace_vgpu/hub.py. */
    bypass_proxies();
    return listening;
}

/* A link that cannot be made costs only a download. */
static void add_link(const char *target, const char *path) {
    (void)!symlink(target, path);
}

/* The cache's own links are relative, and so are copied. Its refs are too, since a download rewrites them. */
static void mirror_entry(const FTSENT *entry, const char *to) {
    char text[PATH_MAX] = "";
    if (entry->fts_info == FTS_D) {
        mkdir(to, 0700);
    } else if (entry->fts_info == FTS_SL && readlink(entry->fts_path, text, sizeof text - 1) > 0) {
        add_link(text, to);
    } else if (entry->fts_info == FTS_F && strstr(entry->fts_path, "/refs/")) {
        struct stat status = *entry->fts_statp;
        status.st_mode = S_IRUSR | S_IWUSR;
        mt_copy_file(AT_FDCWD, entry->fts_path, AT_FDCWD, to, &status);
    } else if (entry->fts_info == FTS_F) {
        add_link(entry->fts_path, to);
    }
}

void mt_mirror_hub_cache(const mt_sandbox *sandbox) {
    char real[PATH_MAX], to[2 * PATH_MAX];
    const char *mirror = mt_format("%s/hub", sandbox->scratch);
    bool is_there = realpath(hub_cache(sandbox), real);
    if (mt_is_within_any(is_there ? real : hub_cache(sandbox), &sandbox->writable))
        return;
    FTS *tree = is_there ? fts_open((char *[]){real, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, NULL) : NULL;
    for (FTSENT *entry; tree && (entry = fts_read(tree));) {
        snprintf(to, sizeof to, "%s%s", mirror, entry->fts_path + strlen(real));
        /* The cache may be a folder that holds much else, such as the user's checkpoints. */
        if (entry->fts_level == 1 && !strstr(entry->fts_name, "--") &&
            strcmp(entry->fts_name, "blobs") != 0) {
            fts_set(tree, entry, FTS_SKIP);
            if (entry->fts_name[0] != '.')
                add_link(entry->fts_path, to);
        } else {
            mirror_entry(entry, to);
        }
    }
    if (tree)
        fts_close(tree);
    setenv("HF_HUB_CACHE", mirror, 1);
}

static void try_python(const char *python, const char *cache) {
    execlp(python, python, "-I", "-B", mt_library_path("memtrace/hub_gateway"), cache, NULL);
}

/* The job's own Python is tried first, since the system's may be missing or old. */
static _Noreturn void become_gateway(const mt_sandbox *sandbox) {
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    signal(SIGTERM, SIG_DFL);
    unsetenv("LD_PRELOAD");
    const char *cache = hub_cache(sandbox);
    mt_pids members = mt_members(sandbox);
    for (size_t i = 0; i < members.count; i++) {
        char program[PATH_MAX] = "";
        if (readlink(mt_format("/proc/%d/exe", members.items[i]), program, sizeof program - 1) > 0 &&
            mt_starts_with(basename(program), "python3"))
            try_python(program, cache);
    }
    try_python("python3", cache);
    try_python("/usr/bin/python3", cache);
    _exit(1);
}

pid_t mt_start_hub_gateway(const mt_sandbox *sandbox, int listening, int *reports) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    pid_t gateway = fork();
    if (gateway == 0) {
        dup2(STDIN_FILENO, STDERR_FILENO); /* The guardian's stdin is /dev/null. */
        dup2(listening, STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        if (chdir(sandbox->here) == 0) /* A variable may name certificates by a relative path. */
            become_gateway(sandbox);
        _exit(1);
    }
    close(ends[1]);
    *reports = ends[0];
    return gateway;
}
