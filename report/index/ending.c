#include "base/cgroup.h"
#include "base/process.h"
#include "report/index/index.h"
#include "report/runs/run.h"

#include <signal.h>
#include <time.h>

/* How long a process that cannot be looked for must have been silent to count as over. A network filesystem
 * may be that late with what it writes. In seconds. */
enum { SILENCE_ON_THIS_MACHINE = 2, SILENCE_ELSEWHERE = 60 };

void mt_add_to_ending(mt_index *index, const mt_record *event) {
    mt_process_ending *ending = &index->ending;
    uint64_t mark = event->type == MT_MARK ? event->mark.kind : 0;
    ending->has_shut_down |= mark == MT_MARK_SHUTDOWN;
    ending->was_detached |= mark == MT_MARK_DETACHED;
    if (mark == MT_MARK_OOMS_CAUGHT)
        ending->ooms_caught_before = index->rows.events;
    if (event->type == MT_END) {
        ending->has_trailer = true;
        ending->status_in_trailer = (uint8_t)event->end.status;
    }
    if ((event->type == MT_END || mark == MT_MARK_SHUTDOWN) && !ending->script_ended_at)
        ending->script_ended_at = index->host.began_at + event->time;
}

static mt_ending how_it_ended(const mt_reader *reader, const mt_process_ending *ending) {
    if (ending->exit_status != MT_UNKNOWN)
        return MT_ENDED_EXIT;
    if (mt_is_process_alive(reader))
        return MT_STILL_RUNNING;
    if (ending->has_shut_down)
        return MT_ENDED_EXIT;
    return ending->stop_signal && ending->stop_signal != SIGKILL ? MT_ENDED_STOPPED : MT_ENDED_UNKNOWN;
}

static void look_into_silence(const mt_reader *reader, const mt_host_log *log, mt_process_ending *ending) {
    const mt_exit_info *info = mt_reader_exit_info(reader);
    char boot[MT_BOOT_ID_SIZE];
    mt_read_boot_id(boot);
    const char *its_boot = mt_property(reader, "boot");
    bool is_this_machine = its_boot && strcmp(boot, its_boot) == 0;
    bool can_be_seen = is_this_machine && mt_is_from_this_host(reader) &&
                       (uint64_t)mt_number_property(reader, "pid_namespace", 0) == mt_pid_namespace();
    int64_t silence = time(NULL) - (int64_t)(ending->last_sign / 1000000);
    ending->is_silent =
        its_boot &&
        (can_be_seen || silence > (is_this_machine ? SILENCE_ON_THIS_MACHINE : SILENCE_ELSEWHERE));
    if (info->oom_kills && info->cgroup == log->cgroup_inode)
        ending->oom_kills_witnessed = (int64_t)info->oom_kills;
    if (is_this_machine && log->cgroup && mt_cgroup_inode(log->cgroup) == log->cgroup_inode)
        ending->oom_kills_now = (int64_t)mt_oom_kills(log->cgroup);
}

void mt_judge_ending(mt_index *index) {
    const mt_reader *reader = index->trace.reader;
    const mt_exit_info *info = mt_reader_exit_info(reader);
    mt_process_ending *ending = &index->ending;
    ending->last_sign = mt_larger(ending->last_sign, index->host.began_at + index->rows.microseconds);
    ending->exit_status = ending->has_trailer ? ending->status_in_trailer
                          : info->quick_exit  ? (uint8_t)(info->quick_exit - 1)
                                              : MT_UNKNOWN;
    ending->stop_signal = (int)(info->stop_signal % MT_STOPPED_BY_ANCESTOR);
    ending->was_stopped_by_ancestor = info->stop_signal & MT_STOPPED_BY_ANCESTOR;
    ending->lost_events = mt_reader_lost_events(reader);
    ending->oom_kills_witnessed = ending->oom_kills_now = MT_UNKNOWN;
    ending->is_silent = false;
    ending->how = how_it_ended(reader, ending);
    if (ending->status_in_trailer || info->quick_exit > 1)
        ending->failed_at = ending->script_ended_at ? ending->script_ended_at : ending->last_sign;
    if (ending->how == MT_ENDED_UNKNOWN && !ending->was_detached && ending->lost_events == 0)
        look_into_silence(reader, &index->host, ending);
}
