/* A plain CUDA program that has its own dealings with SIGBUS, and prints all that it sees of them.
 * Usage: bus_errors WORD..., each of which is done in turn. */
#include <cuda_runtime_api.h>

#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static sigjmp_buf way_out;
static volatile char *own_mapping;

static void churn(void) {
    for (int i = 0; i < 20000; i++) {
        void *block;
        if (cudaMalloc(&block, 1000) != cudaSuccess)
            abort();
        cudaFree(block);
    }
}

static void *churn_on_thread(void *unused) {
    churn();
    return unused;
}

static void thread(void) {
    pthread_t started;
    pthread_create(&started, NULL, churn_on_thread, NULL);
    pthread_join(started, NULL);
}

/* While the test does something to the trace. */
static void pause_for_line(void) {
    puts("paused");
    getchar();
}

static void on_signal(int number) {
    siglongjmp(way_out, number);
}

static void on_fault(int number, siginfo_t *details, void *context) {
    (void)context;
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    siglongjmp(way_out,
               number + 100 * (details->si_addr == own_mapping) + 1000 * sigismember(&mask, SIGUSR1));
}

static void handle_with(int flags) {
    struct sigaction action = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGUSR1);
    sigaction(SIGBUS, &action, NULL);
}

static void handle(void) {
    handle_with(0);
}

static void handle_once(void) {
    handle_with((int)SA_RESETHAND);
}

static void handle_simply(void) {
    printf("was default %d\n", signal(SIGBUS, on_signal) == SIG_DFL);
}

static void ignore(void) {
    signal(SIGBUS, SIG_IGN);
}

static void block(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
}

static void show(void) {
    struct sigaction action;
    sigset_t mask;
    sigaction(SIGBUS, NULL, &action);
    sigprocmask(SIG_BLOCK, NULL, &mask);
    printf("default %d, ours %d, blocked %d\n", action.sa_handler == SIG_DFL, action.sa_sigaction == on_fault,
           sigismember(&mask, SIGBUS));
}

static void fault(void) {
    own_mapping = mmap(NULL, 4096, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
    *own_mapping = 1;
}

static void send(void) {
    raise(SIGBUS);
}

/* As Python's subprocess does, the child resets the handlers in memory that is still the parent's. */
static void spawn(void) {
    if (vfork() == 0) {          /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        signal(SIGBUS, SIG_DFL); /* NOLINT(clang-analyzer-unix.Vfork) */
        _exit(0);
    }
    wait(NULL);
}

static void act(void (*action)(void)) {
    int caught = sigsetjmp(way_out, 1);
    if (caught)
        printf("caught %d\n", caught);
    else
        action();
}

int main(int argc, char **argv) {
    static const struct {
        const char *word;
        void (*action)(void);
    } actions[] = {{"churn", churn},   {"thread", thread},    {"pause", pause_for_line},
                   {"handle", handle}, {"once", handle_once}, {"signal", handle_simply},
                   {"ignore", ignore}, {"block", block},      {"show", show},
                   {"fault", fault},   {"send", send},        {"spawn", spawn}};
    setvbuf(stdout, NULL, _IONBF, 0);
    for (int word = 1; word < argc; word++)
        for (size_t i = 0; i < sizeof actions / sizeof *actions; i++)
            if (strcmp(argv[word], actions[i].word) == 0)
                act(actions[i].action);
    puts("done");
    return 7;
}
