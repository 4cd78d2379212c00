#include "base/text.h"
#include "report/render/terminal.h"
#include "tools/help.h"
#include "tools/preload_path.h"
#include "tools/spelling.h"

#include <errno.h>
#include <locale.h>

static mt_error print_overview(void), print_man_page(void), print_completion(void);

static mt_error print_version(void) {
    puts("memtrace " MEMTRACE_VERSION);
    return NULL;
}

static const mt_switch switches[] = {
    {"--help", "list the commands", print_overview},
    {"--version", "print the version", print_version},
    {"--preload-path", "print the path to put in LD_PRELOAD", mt_print_preload_path},
    {"--bash-completion", "print a script for bash to source", print_completion},
    {"--man-page", "print the source of the man page", print_man_page},
    {0},
};

static mt_error print_overview(void) {
    mt_print_overview(stdout, switches);
    return NULL;
}

static mt_error print_man_page(void) {
    mt_print_man_page(switches);
    return NULL;
}

static mt_error print_completion(void) {
    mt_print_bash_completion(switches);
    return NULL;
}

static mt_error complain_of(const char *word) {
    mt_nearest_word nearest = {.typed = word};
    for (const mt_subcommand *const *each = mt_subcommands; *each; each++)
        mt_consider_spelling(&nearest, (*each)->name);
    for (const mt_switch *each = switches; each->name; each++)
        mt_consider_spelling(&nearest, each->name);
    return mt_format("unknown %s %s. %sSee memtrace --help.", word[0] == '-' ? "option" : "command",
                     mt_quoted(word), nearest.meant ? mt_format("Did you mean %s? ", nearest.meant) : "");
}

static mt_error dispatch(char **argv) {
    bool wants_help = strcmp(argv[0], "help") == 0 || strcmp(argv[0], "-h") == 0;
    if (wants_help && !*++argv)
        return print_overview();
    for (const mt_switch *each = switches; each->name; each++)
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
        mt_print_overview(stderr, switches);
        return MT_EXIT_ERROR;
    }
    mt_error error = dispatch(argv + 1);
    bool is_negative = error == mt_negative_verdict;
    error = is_negative ? NULL : error;
    if (!error && (fflush(stdout) != 0 || ferror(stdout)) && errno != EPIPE)
        error = mt_format("cannot write the output (%s).", strerror(errno));
    if (error)
        fprintf(stderr, "memtrace: %s\n", mt_printable(error));
    return error ? MT_EXIT_ERROR : is_negative ? MT_EXIT_NEGATIVE : 0;
}
