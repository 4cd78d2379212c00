/* The calls by which shells, env and Python start a program. */
#include "preload/watch.h"

#include <dlfcn.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

/* The real function is found at load, since the loader must not be entered after vfork; or at the call, if
 * another library's constructor gets there first. */
#define HOOK(name, parameters, arguments, watch)                                                             \
    static __typeof__(name) *real_##name;                                                                    \
    __attribute__((constructor)) static void find_##name(void) {                                             \
        real_##name = dlsym(RTLD_NEXT, #name);                                                               \
    }                                                                                                        \
    int hook_##name parameters __asm__(#name) __attribute__((visibility("default")));                        \
    int hook_##name parameters {                                                                             \
        if (!real_##name)                                                                                    \
            find_##name();                                                                                   \
        watch;                                                                                               \
        return real_##name arguments;                                                                        \
    }

#define HOOK_EXEC(name)                                                                                      \
    HOOK(name, (const char *program, char *const words[]), (program, words),                                 \
         mt_watch_program(program, words, environ))

#define HOOK_EXEC_WITH_ENVIRONMENT(name)                                                                     \
    HOOK(name, (const char *program, char *const words[], char *const environment[]),                        \
         (program, words, environment), mt_watch_program(program, words, environment))

#define HOOK_SPAWN(name)                                                                                     \
    HOOK(name,                                                                                               \
         (pid_t * child, const char *program, const posix_spawn_file_actions_t *actions,                     \
          const posix_spawnattr_t *attributes, char *const words[], char *const environment[]),              \
         (child, program, actions, attributes, words, environment),                                          \
         mt_watch_program(program, words, environment))

HOOK_EXEC(execv)
HOOK_EXEC(execvp)
HOOK_EXEC_WITH_ENVIRONMENT(execve)
HOOK_EXEC_WITH_ENVIRONMENT(execvpe)
HOOK_SPAWN(posix_spawn)
HOOK_SPAWN(posix_spawnp)
HOOK(system, (const char *line), (line), mt_watch_shell_line(line))
