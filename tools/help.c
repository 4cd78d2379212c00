#include "tools/help.h"

#include "base/text.h"
#include "tools/launch.h"
#include "vgpu/cards.h"

#define PURPOSE "shows what held a training job's GPU or host memory, which line made it, and what to change"

const mt_subcommand *const mt_subcommands[] = {&mt_run_subcommand,
                                               &mt_report_subcommand,
                                               &mt_diff_subcommand,
                                               &mt_export_subcommand,
                                               &mt_check_subcommand,
                                               &mt_attach_subcommand,
                                               &mt_fit_subcommand,
                                               &mt_vgpu_subcommand,
                                               &mt_doctor_subcommand,
                                               &mt_top_subcommand,
                                               NULL};

static const char *const variables[][2] = {
    {"MEMTRACE_OUTPUT", "the folder to record to, as run -o"},
    {"MEMTRACE_RANKS", "the ranks to record, as run --ranks"},
    {"MEMTRACE_DORMANT", "1: record nothing until an attach, as run --dormant"},
    {"MEMTRACE_MAX_SIZE", "the most disk that one process's trace may take, as run --max-size"},
    {"MEMTRACE_QUIET", "1: print no summary at exit, and no answer under an OOM"},
    {"MEMTRACE_HOLDERS", "0: do not search for what holds each tensor"},
    {"MEMTRACE_HOST", "0: record nothing of host memory"},
    {"MEMTRACE_HOST_THRESHOLD", "the smallest CPU tensor to record, in bytes"},
    {"MEMTRACE_CGROUP", "the folder of the job's memory cgroup, where /proc does not lead to it"},
    {"MEMTRACE_CUPTI", "0 to leave CUPTI alone, or the path of the libcupti to use"},
    {"MEMTRACE_TRUST_TORCH", "1: follow optimizer steps on an untested release of PyTorch"},
    {"MEMTRACE_CHECK_STACKS", "1: check each recognised stack against a fresh one, which is slow"},
    {"NO_COLOR", "any value: no colour, even on a terminal"},
};

static const char *form_of(const mt_option *option) {
    return mt_format("%s--%s%s%s", option->letter ? mt_format("-%c, ", option->letter) : "", option->name,
                     option->value ? " " : "", option->value ? option->value : "");
}

mt_error mt_print_overview(FILE *out) {
    fputs("memtrace " PURPOSE ".\n\nUsage: memtrace COMMAND [OPTIONS]\n\n", out);
    for (const mt_subcommand *const *each = mt_subcommands; *each; each++)
        fprintf(out, "  %-8s %s\n", (*each)->name, (*each)->summary);
    fputc('\n', out);
    for (const mt_switch *each = mt_switches; each->name; each++)
        fprintf(out, "  %-18s %s\n", each->name, each->help);
    fputs("\nExample:\n  memtrace run -o out -- torchrun train.py\n  memtrace report out\n\n"
          "See memtrace COMMAND --help for its options, and man memtrace for the variables.\n",
          out);
    return NULL;
}

void mt_print_help(const mt_subcommand *subcommand) {
    printf("Usage: memtrace %s %s\n\n%s.\n\n", subcommand->name, subcommand->usage, subcommand->summary);
    for (const mt_option *option = subcommand->options; option->name; option++)
        printf("  %-18s %s\n", form_of(option), option->help);
    puts(subcommand->examples[1] ? "\nExamples:" : "\nExample:");
    for (size_t i = 0; i < MT_MOST_EXAMPLES && subcommand->examples[i]; i++)
        printf("  %s\n", subcommand->examples[i]);
}

/* A plain hyphen may be typeset as a dash, which a shell would not take. */
static void put_roff(const char *request, const char *text) {
    fputs(request, stdout);
    for (; *text; text++)
        fputs(*text == '-' ? "\\-" : (char[]){*text, '\0'}, stdout);
    putchar('\n');
}

static void put_entry(const char *term, const char *meaning) {
    put_roff(".TP\n.B ", term);
    put_roff("", meaning);
}

static mt_error print_man_page(void) {
    puts(
        ".TH MEMTRACE 1 \"\" \"memtrace " MEMTRACE_VERSION "\"\n.nh\n.ad l\n.SH NAME\n"
        "memtrace \\- a memory profiler for GPU training\n.SH SYNOPSIS\n.B memtrace\nCOMMAND [OPTIONS]\n.br\n"
        "LD_PRELOAD=$(memtrace \\-\\-preload\\-path) torchrun train.py\n.SH DESCRIPTION\nmemtrace " PURPOSE
        ".\n"
        "A RUN is a folder with one trace for each process of a job, and can be read while the job runs.\n"
        "A SIZE is 24GiB, 24G, 22.5GB, 500MiB or bytes.\n.SH COMMANDS");
    for (const mt_subcommand *const *each = mt_subcommands; *each; each++) {
        put_roff(".SS ", (*each)->name);
        put_roff("", mt_format("memtrace %s %s\n.PP\n%s.", (*each)->name, (*each)->usage, (*each)->summary));
        for (const mt_option *option = (*each)->options; option->name; option++)
            put_entry(form_of(option), option->help);
        puts(".PP\n.EX");
        for (size_t i = 0; i < MT_MOST_EXAMPLES && (*each)->examples[i]; i++)
            put_roff("", (*each)->examples[i]);
        puts(".EE");
    }
    puts(".SH OPTIONS");
    for (const mt_switch *each = mt_switches; each->name; each++)
        put_entry(each->name, each->help);
    puts(".SH ENVIRONMENT");
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        put_entry(variables[i][0], variables[i][1]);
    puts(".SH EXIT STATUS\nrun and vgpu exit as their command does.\n"
         "The others exit with 0, with 1 for a negative verdict of check, fit or doctor, or with 2 for an "
         "error.");
    return NULL;
}

/* The words that a value of that name may be: "" for any file, and NULL if there is nothing to offer. */
static const char *choices_for(const char *value) {
    const char *cards = "";
    for (size_t i = 0; i < vgpu_card_count; i++)
        cards = mt_format("%s %s", cards, vgpu_cards[i].name);
    const char *const choices[][2] = {{"NAME", cards},
                                      {"MOMENT", "peak fullest steady oom end"},
                                      {"FORMAT", "perfetto snapshot folded"},
                                      {"RUN", ""},
                                      {"FILE", ""},
                                      {"PYTHON", ""}};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++)
        if (strcmp(value, choices[i][0]) == 0)
            return choices[i][1];
    return NULL;
}

static void complete_subcommand(const mt_subcommand *subcommand) {
    const char *names = "--help";
    printf("    %s)\n        case $previous in\n", subcommand->name);
    for (const mt_option *option = subcommand->options; option->name; option++) {
        names = mt_format("%s --%s", names, option->name);
        if (!option->value)
            continue;
        const char *choices = choices_for(option->value);
        printf("        --%s%s) %s ;;\n", option->name,
               option->letter ? mt_format(" | -%c", option->letter) : "",
               !choices   ? "compopt +o default 2>/dev/null"
               : *choices ? mt_format("words='%s'", choices)
                          : "");
    }
    printf("        *) [[ $current == -* ]] && words='%s' ;;\n        esac\n        ;;\n", names);
}

static mt_error print_completion(void) {
    const char *first = "";
    for (const mt_subcommand *const *each = mt_subcommands; *each; each++)
        first = mt_format("%s %s", first, (*each)->name);
    for (const mt_switch *each = mt_switches; each->name; each++)
        first = mt_format("%s %s", first, each->name);
    printf("# shellcheck shell=bash\n_memtrace() {\n    local current=$2 previous=$3 words='' i\n    "
           "COMPREPLY=()\n"
           "    for ((i = 2; i < COMP_CWORD; i++)); do\n        [[ ${COMP_WORDS[i]} == -- ]] || continue\n"
           "        ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- \"$current\")\n"
           "        return 0\n    done\n    ((COMP_CWORD == 1)) && words='%s'\n    ((COMP_CWORD == 1)) || "
           "case ${COMP_WORDS[1]} in\n",
           first);
    for (const mt_subcommand *const *each = mt_subcommands; *each; each++)
        complete_subcommand(*each);
    puts("    esac\n    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n}\n"
         "complete -o default -F _memtrace memtrace");
    return NULL;
}

static mt_error print_overview(void) {
    return mt_print_overview(stdout);
}

static mt_error print_version(void) {
    puts("memtrace " MEMTRACE_VERSION);
    return NULL;
}

const mt_switch mt_switches[] = {
    {"--help", "list the commands", print_overview},
    {"--version", "print the version", print_version},
    {"--preload-path", "print the path to put in LD_PRELOAD", mt_print_preload_path},
    {"--bash-completion", "print a script for bash to source", print_completion},
    {"--man-page", "print the source of the man page", print_man_page},
    {0},
};
