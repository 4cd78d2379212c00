/* libFuzzer's target: gives any bytes to each command that reads a run, and to the abridger.
 *
 * A trace is mostly the zeros that fill its chunks, so an input is only what lies in them:
 *   | choice | 2 bytes: how many of the rest are definitions | definitions | events |
 * The last choice takes its input as the start of the file itself. */
#include "tools/arguments.h"
#include "trace/abridge/abridge.h"
#include "trace/format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_WORDS = 10 };

static char trace[32], draft[64];

static const struct {
    const mt_subcommand *command;
    const char *words[MOST_WORDS];
} choices[] = {
    {&mt_report_subcommand, {"report", trace}},
    {&mt_report_subcommand, {"report", trace, "--json", "--segments", "--stacks"}},
    {&mt_report_subcommand, {"report", trace, "--at", "steady", "--segments", "--libraries"}},
    {&mt_report_subcommand, {"report", trace, "--at", "2:forward", "--findings"}},
    {&mt_report_subcommand, {"report", trace, "--at", "oom"}},
    {&mt_report_subcommand, {"report", trace, "--at", "end", "--host"}},
    {&mt_report_subcommand, {"report", trace, "--at", "1:a"}},
    {&mt_report_subcommand, {"report", trace, "--html", "-"}},
    {&mt_diff_subcommand, {"diff", trace, trace}},
    {&mt_diff_subcommand, {"diff", trace, trace, "--html", "-"}},
    {&mt_check_subcommand, {"check", trace, "--no-growth"}},
    {&mt_export_subcommand, {"export", trace, "--format", "perfetto", "-o", "-"}},
    {&mt_export_subcommand, {"export", trace, "--format", "snapshot", "-o", "-"}},
    {&mt_export_subcommand, {"export", trace, "--format", "folded", "-o", "-"}},
    {NULL, {"abridge"}},
    {&mt_report_subcommand, {"report", trace}},
};
enum { CHOICES = sizeof choices / sizeof *choices };

static void put(int file, const void *bytes, size_t size, int64_t offset) {
    if (pwrite(file, bytes, size, offset) != (ssize_t)size)
        abort();
}

static void put_chunk(int file, mt_chunk_kind kind, const uint8_t *bytes, size_t size) {
    const mt_chunk_header header = {kind, .used = size < MT_CHUNK_ROOM ? (uint32_t)size : MT_CHUNK_ROOM};
    put(file, &header, sizeof header, mt_slot_offset(kind - 1));
    put(file, bytes, header.used, mt_slot_offset(kind - 1) + (int64_t)sizeof header);
}

static void write_trace(int file, const uint8_t *data, size_t size) {
    if (ftruncate(file, 0) != 0 || ftruncate(file, mt_slot_offset(2)) != 0)
        abort();
    size_t rest = size - 3, defined = data[1] | data[2] << 8;
    defined = defined < rest ? defined : rest;
    put(file, &(mt_file_header){MT_TRACE_MAGIC, MT_FORMAT_VERSION, .slot_count = 2}, sizeof(mt_file_header),
        0);
    put_chunk(file, MT_CHUNK_DEFINITIONS, data + 3, defined);
    put_chunk(file, MT_CHUNK_EVENTS, data + 3 + defined, rest - defined);
    if (data[0] % CHOICES == CHOICES - 1)
        put(file, data + 1, size - 1, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int file = -1;
    if (file < 0) {
        snprintf(draft, sizeof draft, "/tmp/memtrace-fuzz-%d", getpid());
        snprintf(trace, sizeof trace, "/proc/self/fd/%d", file = memfd_create("trace", 0));
    }
    if (size < 3)
        return 0;
    write_trace(file, data, size);

    const mt_subcommand *command = choices[data[0] % CHOICES].command;
    if (!command) {
        mt_abridge(
            &(mt_abridgement){trace, draft, 2, .room = (uint64_t)MT_CHUNK_SIZE >> data[0] / CHOICES % 8});
        unlink(draft);
        return 0;
    }
    char *words[MOST_WORDS];
    memcpy((void *)words, (const void *)choices[data[0] % CHOICES].words, sizeof words);
    mt_arguments arguments;
    if (mt_parse_arguments(command, words, &arguments, &(bool){false}))
        abort();
    command->run(&arguments);
    return 0;
}
