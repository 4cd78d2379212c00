#include "tools/attach/destination.h"

#include "base/run_folder.h"
#include "base/sandbox_mark.h"
#include "report/runs/run.h"
#include "tools/attach/process.h"
#include "tools/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

typedef enum { BESIDE, IN_THE_WAY, BEING_WRITTEN } trace_status;

static trace_status status_of(const char *trace, long rank) {
    mt_reader *reader;
    if (mt_reader_open(trace, &reader) != MT_READ_OK)
        return IN_THE_WAY;
    bool is_attach = mt_property(reader, "attached"), is_live = !is_attach && mt_is_process_alive(reader);
    bool is_other_rank = mt_number_property(reader, "rank", 0) != (rank < 0 ? 0 : rank);
    mt_reader_close(reader);
    return is_other_rank && (is_attach || is_live) ? BESIDE : is_live ? BEING_WRITTEN : IN_THE_WAY;
}

static mt_error make_room(const char *folder, bool force, long rank) {
    mt_paths traces = {0};
    mt_traces_in(folder, &traces);
    mt_error error = NULL;
    for (size_t i = 0; i < traces.count && !error; i++) {
        trace_status found = status_of(traces.items[i], rank);
        if (found == BEING_WRITTEN)
            error = mt_format("a job is recording that rank to %s. Name another folder with -o.",
                              mt_quoted(folder));
        else if (found == IN_THE_WAY)
            error = mt_remove_old_trace(traces.items[i], folder, force);
    }
    free(traces.items);
    return error;
}

/* The Uid and Gid lines of /proc/PID/status give the real id, and then the effective one. */
static unsigned effective_id(pid_t pid, const char *line) {
    const char *tab = strchr(mt_status_of(pid, line), '\t');
    return tab ? (unsigned)strtoul(tab, NULL, 10) : (unsigned)-1;
}

mt_error mt_open_destination(const char *name, bool force, pid_t writer, long rank, mt_destination *folder) {
    char fresh[64];
    mt_fresh_run_name(fresh, sizeof fresh);
    char room[PATH_MAX];
    *folder = (mt_destination){mt_intern(mt_real_run_folder(name ? name : fresh, room)), .descriptor = -1};
    if (mt_make_folders(folder->path, &folder->is_new))
        folder->descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* Under sudo it is still the job that writes the trace. */
    if (folder->descriptor < 0 ||
        (folder->is_new && geteuid() == 0 && effective_id(writer, "Uid") != 0 &&
         fchown(folder->descriptor, effective_id(writer, "Uid"), effective_id(writer, "Gid")) != 0))
        return mt_cannot_record_to(folder->path);
    return make_room(folder->path, force, rank);
}

/* Copies the header first, so that it never counts a chunk that the copy lacks. */
static mt_error copy_file(const char *trace, const char *copy) {
    FILE *in = fopen(trace, "re"), *out = in ? fopen(copy, "wxe") : NULL;
    bool is_whole = out != NULL;
    char chunk[MT_CHUNK_SIZE];
    for (size_t size; is_whole && (size = fread(chunk, 1, sizeof chunk, in)) > 0;)
        is_whole = fwrite(chunk, 1, size, out) == size;
    is_whole = out && fclose(out) == 0 && is_whole && !ferror(in);
    const char *cause = strerror(errno);
    if (in)
        fclose(in);
    if (out && !is_whole)
        unlink(copy);
    return is_whole ? NULL
                    : mt_format("cannot copy %s (%s). Read it where it is, with memtrace report.",
                                mt_quoted(trace), cause);
}

static mt_error measure_events(const char *trace, uint64_t *bytes) {
    mt_reader *reader;
    mt_error error = mt_read_error(trace, mt_reader_open(trace, &reader));
    if (error)
        return error;
    *bytes = mt_reader_event_bytes(reader, UINT32_MAX);
    mt_reader_close(reader);
    return NULL;
}

/* A copy lacks the latest events if the job compressed them at just the wrong time, and is then made again.
 */
mt_error mt_copy_trace(const char *trace, const mt_destination *folder, const char **copy) {
    enum { MOST_TRIES = 4 };
    *copy = mt_format("%s/%s", folder->path, basename(trace));
    for (int tries = 1;; tries++) {
        uint64_t wanted = 0, copied = 0;
        /* First, since the job named this file, and we may have more rights than it has. */
        mt_error error = measure_events(trace, &wanted);
        error = error ? error : copy_file(trace, *copy);
        if (error || tries == MOST_TRIES || (!measure_events(*copy, &copied) && copied >= wanted))
            return error;
        unlink(*copy);
    }
}

void mt_close_destination(const mt_destination *folder) {
    if (folder->descriptor >= 0)
        close(folder->descriptor);
    if (folder->is_new)
        rmdir(folder->path);
}
