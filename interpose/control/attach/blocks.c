/* What `record` of python/cuda_memtrace calls through ctypes, without the GIL and one call at a time.
 *
 * A process that is not recording attaches to itself. One that is gets a bookmark, from which the command
 * copies an excerpt. */
#include "base/sandbox_mark.h"
#include "interpose/arch/abi.h"
#include "interpose/control/attach/recording.h"
#include "interpose/control/life_cycle.h"
#include "interpose/runtime/flusher.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/cuda/sampler.h"
#include "interpose/sources/host/sampler.h"

#include <stdio.h>

/* library.py has the same structure. */
typedef struct {
    int64_t bookmark; /* -1 if the trace is the block's own */
    mt_trace_path trace;
} block;

static mt_trace_path own_trace;

static void place_bookmark(block *begun, const char *trace) {
    snprintf(begun->trace.text, sizeof begun->trace.text, "%s", trace);
    MT_GUARD(guard);
    begun->bookmark = guard.entered ? (int64_t)mt_emit_bookmark() : 0;
    if (guard.entered)
        mt_await_fresh_samples();
    mt_ask_for_host_sample();
}

/* Returns NULL on success, or else the reason for failing. */
MT_EXPORT_AS("memtrace_begin_block", const char *begin_block(const char *folder, block *begun)) {
    const char *trace = *own_trace.text ? own_trace.text : mt_own_trace();
    if (trace && !mt_is_recording())
        return "its trace has ended early";
    if (trace) {
        place_bookmark(begun, trace);
        MT_NOTIFY(block_begins);
        return NULL;
    }
    const char *failure = mt_begin_attach(folder, MT_FOR_PYTHON, &begun->trace);
    begun->bookmark = -1;
    if (!failure)
        own_trace = begun->trace;
    return failure;
}

MT_EXPORT_AS("memtrace_end_block", void end_block(const block *ended, bool ends_by_oom)) {
    MT_NOTIFY(block_ends);
    if (!ends_by_oom)
        mt_enter_and_emit(&(mt_record){.type = MT_MARK, .mark = {MT_MARK_OOMS_CAUGHT}});
    mt_await_flusher();
    if (ended->bookmark >= 0)
        return;
    mt_end_attach();
    *own_trace.text = '\0';
}

/* A run that the user named is really written, also in the sandbox. */
MT_EXPORT_AS("memtrace_real_folder", const char *real_folder(const char *folder)) {
    static char room[PATH_MAX];
    return mt_real_run_folder(folder, room);
}

static void forget_in_child(void) {
    *own_trace.text = '\0';
}
MT_LISTEN(forked, forget_in_child);
