/* To preload under qemu-user. Criterion runs each test by executing its own program again, which the kernel
 * refuses for another processor's unless binfmt_misc is set up. This has $QEMU run it. */
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

int execve(const char *path, char *const arguments[], char *const environment[]) {
    size_t count = 1;
    while (arguments[count])
        count++;
    const char *words[count + 2];
    words[0] = getenv("QEMU");
    words[1] = path;
    memcpy((void *)(words + 2), (const void *)(arguments + 1), count * sizeof *words);
    return (int)syscall(SYS_execve, words[0], words, environment);
}
