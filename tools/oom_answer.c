#include "tools/oom_answer.h"

#include "base/clock.h"
#include "base/notes.h"
#include "base/oom_answer.h"
#include "base/process.h"
#include "base/sandbox_mark.h"
#include "report/assembly/report.h"
#include "report/render/terminal.h"
#include "report/render/text/text.h"
#include "report/runs/run.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/file.h>
#include <unistd.h>

static const char *apology;

static void give_up(int number) {
    (void)number;
    (void)!write(STDERR_FILENO, apology, strlen(apology));
    _exit(0);
}

static void limit_time(const char *folder) {
    apology = mt_format("\nmemtrace: this run is too long to explain at once. See: memtrace report %s\n",
                        mt_printable(mt_quoted(folder)));
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL); /* The job's mask is inherited. */
    signal(SIGALRM, give_up);
    alarm(MT_OOM_ANSWER_SECONDS);
}

/* When the trace began, in Unix microseconds; 0 unless it names our parent. Pids are reused. */
static int64_t start_if_asked_for(const char *trace) {
    mt_reader *reader;
    if (mt_reader_open(trace, &reader) != MT_READ_OK)
        return 0;
    char boot[MT_BOOT_ID_SIZE];
    mt_read_boot_id(boot);
    const char *its_boot = mt_property(reader, "boot");
    bool is_asked_for =
        mt_number_property(reader, MT_OOM_ANSWERED_BY, 0) == getppid() && mt_is_from_this_host(reader) &&
        its_boot && strcmp(boot, its_boot) == 0 &&
        (uint64_t)mt_number_property(reader, "process_start", 0) >= mt_process_start_time(getppid());
    int64_t start = is_asked_for ? mt_number_property(reader, "unix_microseconds", 0) : 0;
    mt_reader_close(reader);
    return start;
}

/* Whether no other rank has answered since this one began. The note has the time of the last answer. It stays
 * locked until we exit, so that no rank has its launcher stop the one that is answering. */
static bool takes_turn(const char *folder, int64_t began_at) {
    char path[PATH_MAX], text[24] = "";
    int note = mt_find_note(folder, MT_NOTE_OOM, path) ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW, 0600) : -1;
    flock(note, LOCK_EX);
    if (read(note, text, sizeof text - 1) > 0 && strtoll(text, NULL, 10) > began_at)
        return false;
    snprintf(text, sizeof text, "%" PRId64 "\n", mt_clock(CLOCK_REALTIME));
    (void)!pwrite(note, text, strlen(text), 0);
    return true;
}

/* False if that process lived through its OOMs. */
static bool answer_for(const char *trace, const char *folder, int64_t began_at) {
    mt_report_request request = {.rank = MT_UNKNOWN, .with_findings = true};
    mt_parse_moment("peak", &request.moment);
    mt_report report;
    bool has_died = !mt_build_report(trace, &request, &report) && report.out_of_memory &&
                    mt_died_of_oom(report.out_of_memory);
    if (has_died && (report.out_of_memory->world_size == 1 || takes_turn(folder, began_at))) {
        alarm(0);
        FILE *out = mt_checked(fdopen(STDERR_FILENO, "w"));
        setvbuf(out, NULL, _IOFBF, 0); /* One write, which no rank's output can split. */
        mt_print_oom_answer(out, &report, folder);
        fflush(out);
    }
    mt_close_report(&report);
    return has_died;
}

void mt_answer_oom_in(const char *folder) {
    limit_time(folder);
    char room[PATH_MAX];
    mt_paths traces = {0};
    if (mt_traces_in(mt_real_run_folder(folder, room), &traces))
        mt_keep_last_attempt(&traces);
    MT_EACH(trace, traces) {
        int64_t began_at = start_if_asked_for(*trace);
        if (began_at && answer_for(*trace, folder, began_at))
            break;
    }
    free(traces.items);
}
