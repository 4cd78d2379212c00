/* libFuzzer's target: gives any bytes to the commands as a snapshot. The input's length chooses the command.
 */
#include "tools/arguments.h"

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_WORDS = 8 };

static char path[32];

static const struct {
    const mt_subcommand *command;
    const char *words[MOST_WORDS];
} choices[] = {
    {&mt_report_subcommand, {"report", path}},
    {&mt_report_subcommand, {"report", path, "--json", "--segments", "--stacks"}},
    {&mt_report_subcommand, {"report", path, "--at", "oom", "--segments"}},
    {&mt_report_subcommand, {"report", path, "--html", "-"}},
    {&mt_diff_subcommand, {"diff", path, path}},
    {&mt_export_subcommand, {"export", path, "--format", "snapshot", "-o", "-"}},
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static int file = -1;
    if (file < 0)
        snprintf(path, sizeof path, "/proc/self/fd/%d", file = memfd_create("snapshot", 0));
    if (ftruncate(file, 0) != 0 || pwrite(file, data, size, 0) != (ssize_t)size)
        abort();
    size_t choice = size % (sizeof choices / sizeof *choices);
    char *words[MOST_WORDS];
    memcpy((void *)words, (const void *)choices[choice].words, sizeof words);
    mt_arguments arguments;
    if (mt_parse_arguments(choices[choice].command, words, &arguments, &(bool){false}))
        abort();
    choices[choice].command->run(&arguments);
    return 0;
}
