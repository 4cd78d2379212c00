/* Holds recognition against the unwinder itself, on random chains of calls that reach the same depths by
 * different routes and leave stale return addresses inside each other's frames. */
#include "base/keys.h"
#include "interpose/stack/fingerprint.h"
#include "interpose/stack/unwinder.h"
#include "tests/unit/scratch.h"

#include <alloca.h>
#include <criterion/criterion.h>

#define FRAME __attribute__((noinline))
#if __has_attribute(optimize)
#define WITHOUT_FRAME_POINTER __attribute__((optimize("omit-frame-pointer")))
#else
#define WITHOUT_FRAME_POINTER
#endif
#define KEEP(value) __asm__ volatile("" : : "r"(value) : "memory")

static mt_keys stacks;
static size_t recognised, mistaken;

FRAME static void probe(void) {
    const void *frame = __builtin_frame_address(0);
    void *addresses[64];
    int depth = mt_backtrace(addresses, 64, false);
    uint32_t truth = 1 + (uint32_t)mt_key_number(&stacks, addresses, (size_t)depth * sizeof *addresses);
    uint32_t answer = mt_recognise_stack(frame, NULL);
    if (!answer)
        mt_fingerprint_stack(frame, truth);
    recognised += answer != 0;
    mistaken += answer != 0 && answer != truth;
}

static void descend(uint64_t route);

FRAME static void plain(uint64_t route) {
    descend(route);
    KEEP(1);
}

FRAME static void twin(uint64_t route) {
    descend(route);
    KEEP(2);
}

FRAME static void growing(uint64_t route) {
    KEEP(alloca(16 * (next_random() % 4) + 1));
    descend(route);
    KEEP(3);
}

FRAME static void realigned(uint64_t route) {
    _Alignas(64) char aligned[64];
    KEEP(aligned);
    KEEP(alloca(16 * (next_random() % 2) + 1));
    descend(route);
    KEEP(4);
}

/* Compilers for aarch64 keep a frame pointer unless they are told not to. */
WITHOUT_FRAME_POINTER FRAME static void bare(uint64_t route) {
    descend(route);
    KEEP(6);
}

FRAME static void descend(uint64_t route) {
    static void (*const steps[])(uint64_t) = {plain, twin, growing, realigned, bare};
    if (route > 1)
        steps[route % 5](route / 5);
    else
        probe();
    KEEP(5);
}

Test(fingerprint, a_recognised_stack_is_always_the_one_that_unwinding_gives) {
    enum { TRIALS = 20000 };
    cr_assert(mt_has_unwinder());
    for (int trial = 0; trial < TRIALS; trial++)
        descend(next_random() % 625);
    cr_assert_eq(mistaken, 0);
    cr_assert_gt(stacks.count, 100);
    cr_assert_gt(recognised, TRIALS / 4);
    mt_keys_free(&stacks);
}
