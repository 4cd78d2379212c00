/* libFuzzer's target: gives any bytes to each command that reads a run, and to the abridger.
 *
 * A trace is mostly unused room in its slots, so an input is only what lies in them:
 *   | choice | layout | 2 bytes: length of definitions | 2 bytes: of early events | definitions | early |
 * late | The last choice then puts the input's end over the headers of the file and of its chunks. */
#include "base/list.h"
#include "tools/arguments.h"
#include "trace/abridge/abridge.h"
#include "trace/compression.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_WORDS = 10, PREFIX = 6, SLOTS = 3 };

/* With COMPRESSED we compress the early events, so that their checksum is right whatever they are. With
 * PIECES they are taken for what compression gave. */
typedef enum { FORMAT_1, FORMAT_2, COMPRESSED, FINISHED, PIECES, LAYOUTS } layout;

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

static void put_chunk(int file, uint32_t slot, mt_chunk_header header, const void *bytes, size_t size) {
    header.used = (uint32_t)mt_smaller(size, MT_CHUNK_ROOM);
    put(file, &header, sizeof header, mt_slot_offset(slot));
    put(file, bytes, header.used, mt_chunk_bytes_offset(slot));
    put(file, &header.sequence, sizeof header.sequence, mt_slot_offset(slot) + MT_SLOT_GUARD);
}

static void put_early_events(int file, layout kind, const uint8_t *bytes, size_t size) {
    static mt_compressor *compressor;
    if (kind == COMPRESSED || kind == FINISHED) {
        compressor = compressor ? compressor : mt_checked(mt_compressor_create());
        memcpy(mt_compressor_input(compressor), bytes, size);
        const mt_piece *piece = mt_compress(compressor, 0, (uint32_t)size);
        bytes = (const uint8_t *)piece;
        size = sizeof piece->header + mt_piece_length(&piece->header);
    }
    put_chunk(file, 1,
              kind < COMPRESSED ? (mt_chunk_header){.kind = MT_CHUNK_EVENTS}
                                : (mt_chunk_header){MT_CHUNK_COMPRESSED, .pieces = 1},
              bytes, size);
}

static void write_trace(int file, const uint8_t *data, size_t size) {
    if (ftruncate(file, 0) != 0 || ftruncate(file, mt_slot_offset(SLOTS)) != 0)
        abort();
    const layout kind = data[1] % LAYOUTS;
    const uint8_t *definitions = data + PREFIX, *end = data + size;
    const uint8_t *early = definitions + mt_smaller(data[2] | data[3] << 8, end - definitions);
    const uint8_t *late = early + mt_smaller(mt_smaller(data[4] | data[5] << 8, MT_CHUNK_ROOM), end - early);
    const mt_file_header header = {MT_TRACE_MAGIC, kind < COMPRESSED ? 1 + kind : 3, SLOTS,
                                   .final_chunks = kind == FINISHED ? 2 : 0};
    put(file, &header, sizeof header, 0);
    put_chunk(file, 0, (mt_chunk_header){.kind = MT_CHUNK_DEFINITIONS}, definitions, early - definitions);
    put_early_events(file, kind, early, late - early);
    put_chunk(file, 2, (mt_chunk_header){MT_CHUNK_EVENTS, .sequence = 1}, late, end - late);

    if (data[0] % CHOICES != CHOICES - 1 || size < sizeof header + SLOTS * sizeof(mt_chunk_header))
        return;
    for (uint32_t slot = SLOTS; slot-- > 0;)
        put(file, end -= sizeof(mt_chunk_header), sizeof(mt_chunk_header), mt_slot_offset(slot));
    put(file, end - sizeof header, sizeof header, 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int file = -1;
    if (file < 0) {
        snprintf(draft, sizeof draft, "/tmp/memtrace-fuzz-%d", getpid());
        snprintf(trace, sizeof trace, "/proc/self/fd/%d", file = memfd_create("trace", 0));
    }
    if (size < PREFIX)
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
