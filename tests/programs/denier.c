/* Preloaded into memtrace, it stands for a container that allows no namespace, and with DENY_LANDLOCK or
 * DENY_SECCOMP set, for a kernel without that too. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>

enum { LANDLOCK_CREATE_RULESET = 444 };

int unshare(int flags) {
    (void)flags;
    errno = EPERM;
    return -1;
}

long wrapped(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall");
long wrapped(long number, long a, long b, long c, long d, long e, long f) {
    if (!(number == LANDLOCK_CREATE_RULESET && getenv("DENY_LANDLOCK")) &&
        !(number == SYS_seccomp && getenv("DENY_SECCOMP")))
        return ((__typeof__(wrapped) *)dlsym(RTLD_NEXT, "syscall"))(number, a, b, c, d, e, f);
    errno = ENOSYS;
    return -1;
}
