/* A plain CUDA program. Each argument is an action:
 *   N  allocate N bytes     free  free the latest     churn    allocate and free, on four threads
 *   fork  free in a child   wait  for a line of input  kill    die by SIGKILL
 *   close  close every descriptor above standard error          exit=N
 *   signal=N  raise that signal     quit=N  leave by _exit */
#include <cuda_runtime_api.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { THREADS = 4, ROUNDS = 5000 };

static void *latest;

__attribute__((noinline)) static void make_buffer(size_t size) {
    errno = EDOM;
    cudaError_t status = cudaMalloc(&latest, size); /* the site */
    printf("%s, errno %s\n", cudaGetErrorName(status), errno == EDOM ? "kept" : "changed");
    fflush(stdout);
}

static void *churn(void *unused) {
    for (int round = 0; round < ROUNDS; round++) {
        void *block;
        if (cudaMalloc(&block, 1000) != cudaSuccess || cudaFree(block) != cudaSuccess)
            abort();
    }
    return unused;
}

static void churn_on_threads(void) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, churn, NULL);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void free_in_child(void) {
    if (fork() == 0) {
        cudaFree(latest);
        make_buffer(1 << 30);
        exit(0);
    }
    wait(NULL);
}

int main(int argc, char **argv) {
    for (char **action = argv + 1; action < argv + argc; action++) {
        if (strcmp(*action, "free") == 0)
            cudaFree(latest);
        else if (strcmp(*action, "churn") == 0)
            churn_on_threads();
        else if (strcmp(*action, "fork") == 0)
            free_in_child();
        else if (strcmp(*action, "wait") == 0)
            getchar();
        else if (strcmp(*action, "kill") == 0)
            raise(SIGKILL);
        else if (strcmp(*action, "close") == 0)
            for (int file = 3; file < 1024; file++)
                close(file);
        else if (strncmp(*action, "signal=", 7) == 0)
            kill(getpid(), (int)strtol(*action + 7, NULL, 10));
        else if (strncmp(*action, "quit=", 5) == 0)
            _exit((int)strtol(*action + 5, NULL, 10));
        else if (strncmp(*action, "exit=", 5) == 0)
            return (int)strtol(*action + 5, NULL, 10);
        else
            make_buffer(strtoull(*action, NULL, 10)); /* the caller */
    }
    return 0;
}
