#include "interpose/control/trace_file.h"

#include "base/clock.h"
#include "base/launchers.h"
#include "base/process.h"
#include "interpose/control/rank.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/cuda/injection.h"
#include "trace/format.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

static void describe_process(const char *hostname, bool is_attach) {
    int64_t now = mt_clock(CLOCK_REALTIME);
    MT_GUARD(guard);
    if (!guard.entered)
        return;
    if (is_attach)
        mt_set_property("attached", MT_OLDER_UNLISTED);
    mt_set_property("memtrace", MEMTRACE_VERSION);
    mt_set_property("hostname", hostname);
    mt_set_number("pid", getpid());
    mt_set_number("process_start", (long long)mt_process_start_time(getpid()));
    mt_set_number("parent", getppid());
    mt_set_number("unix_time", now / 1000000);
    mt_set_number("unix_microseconds", now);
    char boot[MT_BOOT_ID_SIZE];
    mt_read_boot_id(boot);
    mt_set_property("boot", boot);
    mt_set_number("pid_namespace", (long long)mt_pid_namespace());
    char job[MT_JOB_NAME_SIZE];
    if (mt_launcher_job(job))
        mt_set_property("job", job);
    mt_record_rank();
    mt_record_cupti_state();
}

bool mt_start_trace(const char *folder, mt_trace_use use, mt_trace_path *path) {
    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof hostname - 1);
    time_t now = time(NULL);
    snprintf(path->text, sizeof path->text, "%s/%s-%ld-%lld" MT_TRACE_SUFFIX, folder, hostname,
             (long)getpid(), (long long)now);
    /* A process that calls exec keeps its pid, and may get here again within the second. */
    for (int again = 2; access(path->text, F_OK) == 0; again++)
        snprintf(path->text, sizeof path->text, "%s/%s-%ld-%lld-%d" MT_TRACE_SUFFIX, folder, hostname,
                 (long)getpid(), (long long)now, again);
    if (!mt_recorder_open(path->text, use))
        return false;
    describe_process(hostname, use == MT_TRACE_OF_ATTACH);
    return true;
}
