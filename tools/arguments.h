/* Command lines. One table of options gives a subcommand both its parsing and its help. */
#pragma once

#include "base/text.h"

#include <stddef.h>
#include <stdint.h>

enum { MT_EXIT_NEGATIVE = 1, MT_EXIT_ERROR = 2 };
enum { MT_MOST_OPTIONS = 16, MT_MOST_GIVEN = 256, MT_MOST_EXAMPLES = 3 };

/* What a subcommand returns once it has given a negative verdict, which is no error. */
extern const char mt_negative_verdict[];

typedef struct {
    const char *name;  /* without the dashes; NULL ends a table */
    char letter;       /* 0 if it has no short form */
    const char *value; /* its name in the help; NULL for a switch */
    const char *help;
} mt_option;

typedef struct {
    const char *values[MT_MOST_OPTIONS]; /* by index in the table; NULL if absent, "" for a switch */
    char **operands;                     /* ends with NULL */
    int operand_count, given_count;
    struct {
        int option;
        const char *value;
    } given[MT_MOST_GIVEN]; /* every option in order, for those that may be repeated */
} mt_arguments;

typedef struct {
    const char *name, *usage, *summary, *examples[MT_MOST_EXAMPLES];
    const mt_option *options;
    bool takes_command; /* options end at the first operand */
    mt_error (*run)(const mt_arguments *arguments);
} mt_subcommand;

extern const mt_subcommand mt_run_subcommand, mt_report_subcommand, mt_diff_subcommand, mt_export_subcommand,
    mt_check_subcommand, mt_fit_subcommand, mt_attach_subcommand, mt_vgpu_subcommand, mt_doctor_subcommand,
    mt_top_subcommand;

/* All of them, and then NULL. */
extern const mt_subcommand *const mt_subcommands[];

/* argv[0] is the subcommand's name. */
mt_error mt_parse_arguments(const mt_subcommand *subcommand, char **argv, mt_arguments *arguments,
                            bool *wants_help);

/* The complaint, and how the subcommand is used. */
mt_error mt_usage_error(const mt_subcommand *subcommand, const char *complaint);

/* A whole number in a range, as the value of that option. */
mt_error mt_parse_count(const char *option, const char *text, int64_t lowest, int64_t highest,
                        int64_t *count);

/* SIZE, as the value of that option. A bare number under 1 MiB is refused: its unit was forgotten. */
mt_error mt_parse_size(const char *option, const char *text, uint64_t *bytes);
