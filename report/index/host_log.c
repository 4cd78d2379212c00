#include "report/index/host_log.h"

#include "base/cgroup.h"
#include "base/process.h"
#include "report/query/symbols/sites.h"

#include <signal.h>
#include <time.h>

enum { STEP_ENDS_KEPT = 64 };

/* How long a process that cannot be looked for must have been silent to count as over. A network filesystem
 * may be that late with what it writes. In seconds. */
enum { SILENCE_ON_THIS_MACHINE = 2, SILENCE_ELSEWHERE = 60 };

typedef struct {
    int64_t asked, granted;
    uint64_t context;
    uint32_t creator, serial;
} pinned_block;

typedef struct {
    const mt_reader *reader;
    mt_host_log *log;
    int64_t bytes[MT_HOST_KINDS];
    uint64_t script_ended_at;
    bool has_failed;
    MT_LIST(pinned_block) pinned;
    mt_keys pinned_index;
    MT_LIST(size_t) latest_with_pid; /* a place among the log's processes, plus one */
    mt_keys pid_index;
} logger;

static uint64_t note_time(logger *logging, const mt_record *record) {
    return logging->log->last_sign = logging->log->began_at + record->time;
}

static void count(logger *logging, uint64_t time, uint64_t kind, int64_t change) {
    mt_host_log *log = logging->log;
    const int64_t *bytes = logging->bytes;
    logging->bytes[kind] += change;
    mt_series_add(&log->tensors, time,
                  bytes[MT_HOST_PRIVATE] + bytes[MT_HOST_SHARED] + bytes[MT_HOST_PINNED_BLOCK], NULL);
    if (kind == MT_HOST_PRIVATE || kind == MT_HOST_SHARED)
        mt_series_add(kind == MT_HOST_PRIVATE ? &log->private_tensors : &log->shared_tensors, time,
                      bytes[kind], NULL);
}

static void note_pinned_block(logger *logging, const mt_record *record) {
    const __typeof__(record->alloc) *alloc = &record->alloc;
    pinned_block *block = MT_ROW(logging->pinned, logging->pinned_index, alloc->address);
    if ((int64_t)alloc->size != block->granted || (int64_t)alloc->asked > block->asked)
        *block = (pinned_block){(int64_t)alloc->asked, (int64_t)alloc->size, alloc->context,
                                (uint32_t)alloc->creator, (uint32_t)alloc->serial};
}

static void note_process(logger *logging, uint64_t time, const mt_record *record) {
    mt_host_log *log = logging->log;
    size_t *place = MT_ROW(logging->latest_with_pid, logging->pid_index, record->process.pid);
    if (!*place || log->processes.items[*place - 1].gone_at) {
        *MT_APPEND(log->processes) =
            (mt_process_log){(int64_t)record->process.pid, (int64_t)record->process.parent, .name = ""};
        *place = log->processes.count;
    }
    mt_process_log *process = &log->processes.items[*place - 1];
    if (!record->process.name) {
        process->gone_at = time;
        return;
    }
    const char *name = mt_string(logging->reader, record->process.name);
    process->name = strcmp(name, process->name) == 0 ? process->name : mt_intern(name);
    mt_series_add(&process->private_bytes, time, (int64_t)record->process.private_bytes, NULL);
}

static void note_sample(mt_host_log *log, uint64_t time, const mt_host_sample *sample) {
    mt_series_add(&log->samples, time, (int64_t)mt_host_total(sample), sample);
    if (log->oom_kills.points.count == 0 || (int64_t)sample->oom_kills != mt_series_at(&log->oom_kills, time))
        mt_series_add(&log->oom_kills, time, (int64_t)sample->oom_kills, NULL);
}

static void on_host(void *owner, const mt_record *record) {
    logger *logging = owner;
    uint64_t time = note_time(logging, record);
    switch (record->type) {
    case MT_HOST_ALLOC:
        count(logging, time, record->alloc.kind, (int64_t)record->alloc.size);
        if (record->alloc.kind == MT_HOST_PINNED_BLOCK)
            note_pinned_block(logging, record);
        break;
    case MT_HOST_ORIGIN:
        if (record->alloc.kind == MT_HOST_PINNED_BLOCK)
            note_pinned_block(logging, record);
        break;
    case MT_HOST_HEAP:
        mt_series_add(&logging->log->free_in_heap, time, (int64_t)record->heap.free_bytes, NULL);
        break;
    case MT_HOST_FREE:
        count(logging, time, record->host_free.kind, -(int64_t)record->host_free.size);
        break;
    case MT_HOST_PINNED:
        for (size_t place = 0; place < MT_PINNED_PLACES; place++)
            if ((int64_t)record->field[place] != mt_series_at(&logging->log->pinned[place], time))
                mt_series_add(&logging->log->pinned[place], time, (int64_t)record->field[place], NULL);
        break;
    case MT_HOST_PROCESS:
        note_process(logging, time, record);
        break;
    case MT_HOST_SAMPLE:
        note_sample(logging->log, time, &record->host);
        break;
    default:
        break;
    }
}

static void on_event(void *owner, const mt_event *event) {
    logger *logging = owner;
    const mt_record *record = &event->record;
    uint64_t time = note_time(logging, record);
    bool is_over =
        record->type == MT_END || (record->type == MT_MARK && record->mark.kind == MT_MARK_SHUTDOWN);
    if (is_over && !logging->script_ended_at)
        logging->script_ended_at = time;
    logging->has_failed |= record->type == MT_END && record->end.status != 0;
}

static bool has_loader_frame(const mt_reader *reader) {
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_PYTHON_FRAME); id++) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        if (strcmp(mt_string(reader, frame->function), MT_LOADER_FUNCTION) == 0 &&
            mt_ends_with(mt_string(reader, frame->file), MT_LOADER_FILE))
            return true;
    }
    return false;
}

static mt_host_log describe(const mt_trace *trace, const char *path) {
    const mt_reader *reader = trace->reader;
    return (mt_host_log){
        .path = path,
        .hostname = mt_intern(mt_property(reader, "hostname")),
        .pid = mt_number_property(reader, "pid", MT_UNKNOWN),
        .parent = mt_number_property(reader, "parent", MT_UNKNOWN),
        .rank = mt_number_property(reader, "rank", 0),
        .world_size = mt_number_property(reader, "world_size", MT_UNKNOWN),
        .root = mt_number_property(reader, "root", MT_UNKNOWN),
        .process_start = mt_number_property(reader, "process_start", 0),
        .threshold = mt_number_property(reader, "host_threshold", MT_UNKNOWN),
        .is_worker = mt_is_of_worker(reader),
        .is_loader = has_loader_frame(reader),
        .is_attached = trace->is_attached,
        .has_blocks = trace->has_host_blocks,
        .uses_torch = trace->uses_allocator,
        .began_at = (uint64_t)mt_number_property(reader, "unix_microseconds", 0) % (UINT64_C(1) << 56),
        .cgroup = mt_intern(mt_property(reader, "cgroup")),
        .cgroup_inode = (uint64_t)mt_number_property(reader, "cgroup_inode", 0),
        .first_oom_kills = (uint64_t)mt_number_property(reader, "oom_kills", 0),
        .oom_kills_witnessed = MT_UNKNOWN,
        .oom_kills_now = MT_UNKNOWN,
        .samples.detail_size = sizeof(mt_host_sample),
    };
}

static int stop_signal_of(const mt_reader *reader) {
    return (int)(mt_reader_exit_info(reader)->stop_signal % MT_STOPPED_BY_ANCESTOR);
}

mt_ending mt_ending_of(const mt_reader *reader, const mt_survey *survey) {
    if (mt_has_exited(reader))
        return MT_ENDED_EXIT;
    if (mt_is_process_alive(reader))
        return MT_STILL_RUNNING;
    if (survey->has_shut_down)
        return MT_ENDED_EXIT;
    int signal = stop_signal_of(reader);
    return signal && signal != SIGKILL ? MT_ENDED_STOPPED : MT_ENDED_UNKNOWN;
}

int64_t mt_exit_status_of(const mt_reader *reader, const mt_survey *survey) {
    uint32_t quick_exit = mt_reader_exit_info(reader)->quick_exit;
    return survey->has_trailer ? survey->exit_status : quick_exit ? (uint8_t)(quick_exit - 1) : MT_UNKNOWN;
}

static void describe_ending(mt_host_log *log, const mt_reader *reader, const mt_survey *survey) {
    const char *ancestors = mt_property(reader, "ancestors");
    log->ancestors = mt_intern(ancestors ? ancestors : mt_property(reader, "parent"));
    log->exit_status = mt_exit_status_of(reader, survey);
    log->stop_signal = stop_signal_of(reader);
    log->was_stopped_by_ancestor = mt_reader_exit_info(reader)->stop_signal & MT_STOPPED_BY_ANCESTOR;
    log->began_as_worker = mt_number_property(reader, "began_as_worker", 0) != 0;
    log->trains =
        survey->timeline.source == MT_STEPS_BY_OPTIMIZER || survey->timeline.source == MT_STEPS_BY_BACKWARD;
    log->was_detached = survey->was_detached;
    log->has_shut_down = survey->has_shut_down;
    log->lost_events = mt_reader_lost_events(reader);
}

static void judge_ending(const logger *logging, const mt_survey *survey) {
    mt_host_log *log = logging->log;
    const mt_reader *reader = logging->reader;
    const mt_exit_info *exit_info = mt_reader_exit_info(reader);
    log->ended = mt_ending_of(reader, survey);
    if (logging->has_failed || exit_info->quick_exit > 1)
        log->failed_at = logging->script_ended_at ? logging->script_ended_at : log->last_sign;
    if (log->ended != MT_ENDED_UNKNOWN || survey->was_detached || mt_reader_lost_events(reader) > 0)
        return;

    char boot[MT_BOOT_ID_SIZE];
    mt_read_boot_id(boot);
    const char *its_boot = mt_property(reader, "boot");
    bool is_this_machine = its_boot && strcmp(boot, its_boot) == 0;
    bool can_be_seen = is_this_machine && mt_is_from_this_host(reader) &&
                       (uint64_t)mt_number_property(reader, "pid_namespace", 0) == mt_pid_namespace();
    int64_t silence = time(NULL) - (int64_t)(log->last_sign / 1000000);
    log->is_silent = its_boot && (can_be_seen ||
                                  silence > (is_this_machine ? SILENCE_ON_THIS_MACHINE : SILENCE_ELSEWHERE));
    if (exit_info->oom_kills && exit_info->cgroup == log->cgroup_inode)
        log->oom_kills_witnessed = (int64_t)exit_info->oom_kills;
    if (is_this_machine && log->cgroup && mt_cgroup_inode(log->cgroup) == log->cgroup_inode)
        log->oom_kills_now = (int64_t)mt_oom_kills(log->cgroup);
}

static void keep_step_ends(mt_host_log *log, const mt_timeline *timeline) {
    const mt_span *spans = timeline->spans.items;
    uint64_t last = spans[timeline->spans.count - 1].step, stride = last / STEP_ENDS_KEPT + 1, due = stride;
    log->steps = timeline->steps;
    for (size_t i = 1; i < timeline->spans.count; i++) {
        mt_shed_now_and_then(i);
        uint64_t step = spans[i - 1].step;
        if (step == 0 || spans[i].step == step || (step > 2 && step < due && step + 1 != last))
            continue;
        *MT_APPEND(log->step_ends) = (mt_step_end){step, log->began_at + spans[i].microseconds};
        due = (step / stride + 1) * stride;
    }
}

static void sum_rounding(const logger *logging, const mt_trace *trace) {
    mt_rounding *sum = &logging->log->rounding;
    const pinned_block *worst = NULL;
    for (size_t i = 0; i < logging->pinned.count; i++) {
        const pinned_block *block = &logging->pinned.items[i];
        if (block->asked == 0 || block->asked > block->granted)
            continue;
        sum->asked += block->asked;
        sum->granted += block->granted;
        sum->blocks++;
        if (!worst || block->granted - block->asked > worst->granted - worst->asked)
            worst = block;
    }
    if (!worst)
        return;
    sum->worst_asked = worst->asked;
    sum->worst_granted = worst->granted;
    sum->site = mt_site_of(trace->reader, trace->contexts[worst->context].facts);
    sum->creator = worst->creator;
    sum->serial = worst->serial;
}

mt_read_status mt_survey_with_log(const mt_trace *trace, const char *path, mt_survey *survey,
                                  mt_host_log *log) {
    *log = describe(trace, path);
    log->last_sign = log->began_at;
    logger logging = {trace->reader, .log = log};
    mt_read_status status =
        mt_survey_trace(trace, &(mt_survey_listener){&logging, on_event, on_host}, survey);
    describe_ending(log, trace->reader, survey);
    judge_ending(&logging, survey);
    log->alive_until = log->ended == MT_STILL_RUNNING ? MT_NEVER : log->last_sign;
    keep_step_ends(log, &survey->timeline);
    sum_rounding(&logging, trace);
    free(logging.pinned.items);
    free(logging.latest_with_pid.items);
    mt_keys_free(&logging.pinned_index);
    mt_keys_free(&logging.pid_index);
    return status;
}

void mt_host_log_free(mt_host_log *log) {
    mt_series_free(&log->tensors);
    mt_series_free(&log->private_tensors);
    mt_series_free(&log->shared_tensors);
    mt_series_free(&log->free_in_heap);
    for (size_t place = 0; place < MT_PINNED_PLACES; place++)
        mt_series_free(&log->pinned[place]);
    mt_series_free(&log->samples);
    mt_series_free(&log->oom_kills);
    for (size_t i = 0; i < log->processes.count; i++)
        mt_series_free(&log->processes.items[i].private_bytes);
    free(log->processes.items);
    free(log->step_ends.items);
}
