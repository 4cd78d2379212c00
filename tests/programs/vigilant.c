/* Uses the GPU until its input ends, and exits with 1 if anything has disturbed it. Usage: vigilant spin |
 * wait
 *
 * spin: its one thread never sleeps, and holds known values in vector registers, flags and the red zone.
 * wait: it sleeps in read, which must never fail. Either has a signal blocked, and a stack for signals. */
#include <cuda_runtime_api.h>

#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef __x86_64__
#include <xmmintrin.h>

#define ROUND_UP() _MM_SET_ROUNDING_MODE(_MM_ROUND_UP)
#define ROUNDS_UP() (_MM_GET_ROUNDING_MODE() == _MM_ROUND_UP)

static bool registers_survive(void) {
    static const uint64_t pattern[4] = {0x0123456789abcdef, 2, 3, 0xfedcba9876543210};
    uint64_t vector[4], below_stack, rounds = 2000000;
    unsigned char carry;
    __asm__ volatile(
        "vmovdqu %[pattern], %%ymm1\n"
        "sub $256, %%rsp\n"
        "movq $77, -120(%%rsp)\n"
        "stc\n"
        "1: dec %[rounds]\n"
        "jnz 1b\n"
        "setc %[carry]\n"
        "mov -120(%%rsp), %[below]\n"
        "add $256, %%rsp\n"
        "vmovdqu %%ymm1, %[vector]\n"
        : [vector] "=m"(vector), [below] "=&r"(below_stack), [carry] "=&r"(carry), [rounds] "+r"(rounds)
        : [pattern] "m"(pattern)
        : "xmm1", "cc");
    return carry && below_stack == 77 && memcmp(vector, pattern, sizeof pattern) == 0;
}
#else
#include <sys/auxv.h>

#define ROUND_UP() __builtin_aarch64_set_fpcr(1 << 22)
#define ROUNDS_UP() (__builtin_aarch64_get_fpcr() == 1 << 22)

/* With scalable vectors, the last element lies beyond the ordinary register. */
static bool registers_survive(void) {
    uint64_t first, last = 77, carry, rounds = 2000000;
    __asm__ volatile(".arch_extension sve\n"
                     "dup v1.2d, %[last]\n"
                     "cbz %[is_scalable], 0f\n"
                     "dup z1.d, %[last]\n"
                     "ptrue p1.d\n"
                     "0: cmp xzr, xzr\n"
                     "1: sub %[rounds], %[rounds], 1\n"
                     "cbnz %[rounds], 1b\n"
                     "cset %[carry], cs\n"
                     "mov %[first], v1.d[1]\n"
                     "cbz %[is_scalable], 2f\n"
                     "lastb %[last], p1, z1.d\n"
                     "2:"
                     : [first] "=&r"(first), [last] "+&r"(last), [carry] "=&r"(carry), [rounds] "+&r"(rounds)
                     : [is_scalable] "r"(getauxval(AT_HWCAP) & HWCAP_SVE)
                     : "v1", "cc");
    return carry && first == 77 && last == 77;
}
#endif

static bool settings_survive(const stack_t *expected) {
    sigset_t mask;
    stack_t stack;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    sigaltstack(NULL, &stack);
    return sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGUSR1) && stack.ss_sp == expected->ss_sp &&
           ROUNDS_UP();
}

int main(int argc, char **argv) {
    static char room[1 << 16];
    const stack_t stack = {room, 0, sizeof room};
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGUSR2);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigaltstack(&stack, NULL);
    ROUND_UP();

    bool spins = argc > 1 && strcmp(argv[1], "spin") == 0;
    void *old, *block;
    if (cudaMalloc(&old, 8 << 20) != cudaSuccess)
        return 2;
    puts("ready");
    fflush(stdout);
    for (ssize_t got = 1; got > 0;) {
        if (!spins || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0)
            got = read(STDIN_FILENO, &(char){0}, 1);
        if (got < 0 || !registers_survive() || !settings_survive(&stack) ||
            cudaMalloc(&block, 3 << 20) != cudaSuccess || /* the site */
            cudaFree(block) != cudaSuccess)
            return 1;
    }
    puts("undisturbed");
    return 0;
}
