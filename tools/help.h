/* The command describes itself, from the tables that it parses by. */
#pragma once

#include "tools/arguments.h"

#include <stdio.h>

/* A word that stands alone, such as --version. */
typedef struct {
    const char *name, *help;
    mt_error (*run)(void);
} mt_switch;

/* Ends with one that has no name. */
extern const mt_switch mt_switches[];

mt_error mt_print_overview(FILE *out);
void mt_print_help(const mt_subcommand *subcommand);
