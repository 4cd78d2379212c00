#include "base/attempt.h"

#include "base/hash.h"
#include "base/launchers.h"
#include "base/process.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define RESTARTS_VARIABLE "TORCHELASTIC_RESTART_COUNT"

static bool is_below_agent(long pid) {
    char **environment = mt_first_environment(pid);
    bool is_below = mt_count_in(environment, RESTARTS_VARIABLE) >= 0;
    free((void *)environment);
    return is_below;
}

bool mt_find_attempt(mt_attempt *attempt) {
    *attempt = (mt_attempt){.restarts = mt_count_in(environ, RESTARTS_VARIABLE),
                            .local_rank = mt_count_in(environ, "LOCAL_RANK")};
    mt_process_facts worker, above;
    if (attempt->restarts < 0 || !mt_read_process(getpid(), &worker))
        return false;
    while (is_below_agent(worker.parent) && mt_read_process(worker.parent, &above))
        worker = above;
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    snprintf(attempt->agent, sizeof attempt->agent, "%s-%ld-%" PRIu64, host, worker.parent,
             mt_process_start_time(worker.parent));
    const char *id = getenv("TORCHELASTIC_RUN_ID");
    snprintf(attempt->rendezvous, sizeof attempt->rendezvous, "%08x",
             id ? (unsigned)XXH3_64bits(id, strlen(id)) : 0);
    attempt->agent_pid = worker.parent;
    attempt->worker_start = worker.start_time;
    return true;
}
