#include "base/oom_answer.h"
#include "base/text.h"
#include "report/render/terminal.h"
#include "tools/excerpt.h"
#include "tools/help.h"
#include "tools/oom_answer.h"
#include "tools/spelling.h"

#include <errno.h>
#include <locale.h>

static mt_error complain_of(const char *word) {
    mt_nearest_word nearest = {.typed = word};
    for (const mt_subcommand *const *each = mt_subcommands; *each; each++)
        mt_consider_spelling(&nearest, (*each)->name);
    for (const mt_switch *each = mt_switches; each->name; each++)
        mt_consider_spelling(&nearest, each->name);
    return mt_format("unknown %s %s. %sSee memtrace --help.", word[0] == '-' ? "option" : "command",
                     mt_quoted(word), nearest.meant ? mt_format("Did you mean %s? ", nearest.meant) : "");
}

static mt_error dispatch(int count, char **argv) {
    if (count == 4 && strcmp(argv[0], MT_EXCERPT_SWITCH) == 0)
        return mt_make_excerpt(argv[1], argv[2], argv[3]);
    if (count == 2 && strcmp(argv[0], MT_OOM_ANSWER_SWITCH) == 0) {
        mt_answer_oom_in(argv[1]);
        return NULL;
    }
    bool wants_help = strcmp(argv[0], "help") == 0 || strcmp(argv[0], "-h") == 0;
    if (wants_help && !*++argv)
        return mt_print_overview(stdout);
    for (const mt_switch *each = mt_switches; each->name; each++)
        if (strcmp(argv[0], each->name) == 0)
            return each->run();
    const mt_subcommand *const *subcommand = mt_subcommands;
    while (*subcommand && strcmp((*subcommand)->name, argv[0]) != 0)
        subcommand++;
    if (!*subcommand)
        return complain_of(argv[0]);

    mt_arguments arguments;
    mt_error error = mt_parse_arguments(*subcommand, argv, &arguments, &wants_help);
    if (!wants_help)
        return error ? error : (*subcommand)->run(&arguments);
    mt_print_help(*subcommand);
    return NULL;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "");
    if (argc < 2) {
        mt_print_overview(stderr);
        return MT_EXIT_ERROR;
    }
    mt_error error = dispatch(argc - 1, argv + 1);
    bool is_negative = error == mt_negative_verdict;
    error = is_negative ? NULL : error;
    if (!error && (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
        error = mt_format("cannot write the output (%s).", strerror(errno));
    if (error)
        fprintf(stderr, "memtrace: %s\n", mt_printable(error));
    return error ? MT_EXIT_ERROR : is_negative ? MT_EXIT_NEGATIVE : 0;
}
