#include "report/snapshots/convert.h"

#include "base/progress.h"
#include "report/snapshots/pickle.h"
#include "report/snapshots/replay.h"
#include "report/snapshots/values.h"
#include "trace/disk.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEAD_SIZE = 512 };

static bool read_head(const char *path, uint8_t head[HEAD_SIZE]) {
    struct stat status;
    int file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return false;
    bool is_read = read(file, head, HEAD_SIZE) > 0;
    close(file);
    return is_read;
}

/* torch.save writes a zip archive whose first member is its pickle. */
static bool is_checkpoint(const uint8_t head[HEAD_SIZE]) {
    return memcmp(head, "PK\x03\x04", 4) == 0 && memmem(head, HEAD_SIZE, "/data.pkl", strlen("/data.pkl"));
}

bool mt_may_be_snapshot(const char *path) {
    uint8_t head[HEAD_SIZE] = {0};
    return read_head(path, head) && (mt_begins_like_pickle(head) || is_checkpoint(head));
}

static int open_scratch(void) {
    const char *folder = getenv("TMPDIR");
    int file = open(folder && *folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    return file >= 0 ? file : memfd_create("snapshot", MFD_CLOEXEC);
}

void mt_release_converted(const char *trace) {
    close((int)strtol(trace + strlen(MT_OWN_DESCRIPTORS), NULL, 10));
}

static mt_error convert_device(const mt_snapshot_device *of, mt_paths *traces) {
    int file = open_scratch();
    if (file < 0)
        return mt_explain_no_scratch();
    const char *path = *MT_APPEND(*traces) = mt_format(MT_OWN_DESCRIPTORS "%d", file);
    mt_output out = {.writer = mt_writer_create_within(path, MT_WRITE_BUFFERED)};
    if (!out.writer)
        return mt_explain_no_scratch();
    mt_replay_device(of, &out);
    return mt_close_output(&out);
}

/* With enabled="state", PyTorch keeps one entry, which is no history. */
static bool is_history(const mt_snapshot_device *of) {
    for (uint32_t place = 0; place < of->history.count; place++) {
        mt_snapshot_action action = mt_entry_at(of, place).action;
        if (action == MT_ACTION_OOM || (action != MT_ACTION_OTHER && of->history.count > 1))
            return true;
    }
    return false;
}

/* PyTorch never puts one list in two places. A file that did could ask for far more work than its size. */
static mt_error divide(mt_snapshot *snapshot, mt_snapshot_device devices[MT_HOST_DEVICE]) {
    uint64_t entries = 0, blocks = 0;
    if (snapshot->histories.count > MT_HOST_DEVICE)
        return MT_DAMAGED_SNAPSHOT("it has more than 127 devices");
    for (unsigned device = 0; device < MT_HOST_DEVICE; device++) {
        mt_snapshot_device *of = &devices[device];
        *of = (mt_snapshot_device){.snapshot = snapshot, .device = device};
        if (device < snapshot->histories.count)
            of->history = *MT_MEMBER(snapshot, runs, MT_OF_HISTORIES, snapshot->histories, device);
        if ((entries += of->history.count) > snapshot->members[MT_OF_ENTRIES].count)
            return MT_DAMAGED_SNAPSHOT("its devices share a history");
        of->history.count = is_history(of) ? of->history.count : 0;
    }
    if (snapshot->all_segments.count > MT_MOST_SEGMENTS)
        return MT_OVERSIZED_SNAPSHOT("segments");
    for (uint32_t place = 0; place < snapshot->all_segments.count; place++) {
        const mt_snapshot_segment *segment =
            MT_MEMBER(snapshot, segments, MT_OF_SEGMENTS, snapshot->all_segments, place);
        if (segment->device >= MT_HOST_DEVICE)
            return MT_DAMAGED_SNAPSHOT("a segment's device is impossible");
        if ((blocks += segment->blocks.count) > snapshot->members[MT_OF_BLOCKS].count + MT_MAX_LIVE_BLOCKS)
            return MT_DAMAGED_SNAPSHOT("its segments share their blocks");
        *MT_APPEND(devices[segment->device].segments) = *segment;
    }
    return NULL;
}

static mt_error convert(mt_snapshot *snapshot, mt_paths *traces) {
    mt_snapshot_device devices[MT_HOST_DEVICE] = {0};
    mt_error error = divide(snapshot, devices);
    for (mt_snapshot_device *of = devices; of < devices + MT_HOST_DEVICE; of++) {
        if (!error && (of->history.count > 0 || of->segments.count > 0))
            error = convert_device(of, traces);
        free(of->segments.items);
    }
    return error || traces->count > 0 ? error
                                      : "is a snapshot with no GPU memory in it. Dump it from the process "
                                        "that uses the GPU, after its "
                                        "first allocation.";
}

mt_error mt_convert_snapshot(const char *path, mt_paths *traces) {
    uint8_t head[HEAD_SIZE] = {0};
    if (read_head(path, head) && is_checkpoint(head))
        return mt_format(
            "%s is a checkpoint from torch.save, and not a PyTorch memory snapshot. Make one with "
            "torch.cuda.memory._dump_snapshot().",
            mt_quoted(path));
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return mt_read_error(path, MT_READ_SYSTEM_ERROR);
    mt_snapshot snapshot = {0};
    uint64_t size = mt_file_size(path);
    mt_begin_progress("Reading the snapshot", size);
    mt_error error = mt_read_pickle(file, size, &snapshot);
    close(file);
    error = error ? error : convert(&snapshot, traces);
    mt_end_progress();
    mt_tables_free(&snapshot.tables);
    return error ? mt_format("%s %s", mt_quoted(path), error) : NULL;
}
