#include "tools/doctor/test_job.h"

#include "report/assembly/report.h"
#include "report/runs/run.h"
#include "tools/doctor/checklist.h"
#include "tools/launch.h"

#include <fcntl.h>
#include <inttypes.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* A first import of PyTorch from a network filesystem may take minutes. */
enum { TIMEOUT_SECONDS = 300 };

typedef struct {
    const char *facts, *log, *run;
} outputs;

/* These variables would make the test job a rank of another job, or change what PyTorch's counters mean. */
static void leave_out_settings(void) {
    static const char *const names[] = {"RANK",
                                        "LOCAL_RANK",
                                        "WORLD_SIZE",
                                        "SLURM_PROCID",
                                        "OMPI_COMM_WORLD_RANK",
                                        "MEMTRACE_RANKS",
                                        "MEMTRACE_DORMANT",
                                        "MEMTRACE_HOST",
                                        "PYTORCH_CUDA_ALLOC_CONF",
                                        "PYTORCH_ALLOC_CONF",
                                        "PYTORCH_NO_CUDA_MEMORY_CACHING"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        unsetenv(names[i]);
}

_Noreturn static void become_test_job(const mt_test_setup *setup, const mt_test_job *run, const outputs *to) {
    const char *memtrace = mt_own_path();
    MT_LIST(const char *) words = {0};
    const char *const virtual[] = {
        memtrace,
        "vgpu",
        "--no-values",
        "--gpu",
        run->card,
        "--memory",
        mt_format("%" PRIu64, run->capacity),
        "--unprotected",
        "--"}; /* The test job is our own, and must run even where no sandbox can be made. */
    const char *const recorded[] = {memtrace, "run", "-o", to->run, "--"};
    const char *const job[] = {
        setup->python, mt_library_path("memtrace/self_test.py"), run->task, to->facts, memtrace, to->run,
        NULL};
    for (size_t i = 0; run->card && i < sizeof virtual / sizeof *virtual; i++)
        *MT_APPEND(words) = virtual[i];
    for (size_t i = 0; run->is_recorded && i < sizeof recorded / sizeof *recorded; i++)
        *MT_APPEND(words) = recorded[i];
    for (size_t i = 0; i < sizeof job / sizeof *job; i++)
        *MT_APPEND(words) = job[i];

    int log = open(to->log, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    dup2(log, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    leave_out_settings();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    alarm(TIMEOUT_SECONDS);
    mt_exec_command((char **)words.items);
}

static const char *describe_failure(const char *path, int status) {
    char line[512];
    const char *last = "nothing";
    FILE *log = fopen(path, "re");
    while (log && fgets(line, sizeof line, log))
        if (line[0] != '\n' && !mt_starts_with(line, "memtrace: peak") &&
            !mt_starts_with(line, "memtrace: recording"))
            last = mt_format("%.*s", (int)strcspn(line, "\n"), line);
    if (log)
        fclose(log);
    const char *how = !WIFSIGNALED(status)          ? mt_format("exited with %d", WEXITSTATUS(status))
                      : WTERMSIG(status) == SIGALRM ? "did not end in time"
                                                    : mt_format("died of signal %d", WTERMSIG(status));
    return mt_format("the test job %s, and last said: %s", how, last);
}

static mt_error read_run(const char *folder, mt_report *report) {
    const mt_report_request request = {{MT_AT_END, .name = mt_intern("end")}, MT_UNKNOWN, .with_host = true};
    mt_error error = access(folder, F_OK) == 0 ? mt_build_report(folder, &request, report) : NULL;
    mt_paths traces = {0};
    mt_traces_in(folder, &traces);
    for (size_t i = 0; i < traces.count; i++)
        unlink(traces.items[i]);
    free(traces.items);
    rmdir(folder);
    return error;
}

bool mt_run_test_job(const mt_test_setup *setup, const char *subject, mt_test_job *run) {
    static unsigned number; /* Each job gets a new path, since a trace that was read is kept open. */
    const char *stem = mt_format("%s/%u", setup->scratch, ++number);
    const outputs to = {mt_format("%s.json", stem), mt_format("%s.log", stem), stem};
    fflush(stdout);
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        become_test_job(setup, run, &to);
    if (child > 0)
        waitpid(child, &status, 0);
    run->facts = json_load_file(to.facts, 0, NULL);
    mt_error error = read_run(to.run, &run->report);
    run->failure = status != 0 || !run->facts ? describe_failure(to.log, status) : error;
    unlink(to.facts);
    unlink(to.log);
    if (run->failure && subject)
        mt_add_result(MT_WRONG, subject, "%s", run->failure);
    return !run->failure;
}

void mt_test_job_free(mt_test_job *run) {
    json_decref(run->facts);
    mt_close_report(&run->report);
}

int64_t mt_number_fact(const mt_test_job *run, const char *name) {
    const json_t *fact = json_object_get(run->facts, name);
    return json_is_integer(fact) ? json_integer_value(fact) : MT_UNKNOWN;
}

const char *mt_text_fact(const mt_test_job *run, const char *name) {
    return mt_intern(json_string_value(json_object_get(run->facts, name)));
}
