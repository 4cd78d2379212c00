#include "tools/arguments.h"

#include "base/keys.h"
#include "base/text.h"
#include "tools/spelling.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>

const char mt_negative_verdict[] = "";

mt_error mt_usage_error(const mt_subcommand *subcommand, const char *complaint) {
    return mt_format("%s. Usage: memtrace %s %s", complaint, subcommand->name, subcommand->usage);
}

/* Not getopt: it accepts any prefix of a name, so each new option could break someone's script. */
static const mt_option *match(const mt_option *option, const char *word, const char **attached) {
    for (; option->name; option++) {
        size_t length = strlen(option->name);
        const char *rest = word + 2 + length;
        if (word[1] == '-' && strncmp(word + 2, option->name, length) == 0 &&
            (*rest == '\0' || *rest == '=')) {
            *attached = *rest ? rest + 1 : NULL;
            return option;
        }
        if (word[1] == option->letter) {
            *attached = word[2] ? word + 2 : NULL;
            return option;
        }
    }
    return NULL;
}

static mt_error complain_of_option(const mt_subcommand *subcommand, const char *word) {
    const char *name = word + strspn(word, "-");
    mt_nearest_word nearest = {.typed = mt_format("%.*s", (int)strcspn(name, "="), name)};
    for (const mt_option *option = subcommand->options; option->name; option++)
        mt_consider_spelling(&nearest, option->name);
    const char *hint = nearest.meant ? mt_format(" (did you mean --%s?)", nearest.meant) : "";
    return mt_usage_error(subcommand, mt_format("unknown option %s%s", mt_quoted(word), hint));
}

/* Moves past the option's value, if that is the next word. */
static mt_error take_option(const mt_subcommand *subcommand, char ***word, mt_arguments *arguments) {
    const char *value = NULL;
    const mt_option *option = match(subcommand->options, **word, &value);
    if (!option)
        return complain_of_option(subcommand, **word);
    if (!option->value && value)
        return mt_usage_error(subcommand, mt_format("--%s takes no value", option->name));
    if (option->value && !value && (*word)[1] && !mt_starts_with((*word)[1], "--"))
        value = *++*word;
    if (option->value && (!value || !*value))
        return mt_usage_error(subcommand, mt_format("--%s needs its %s", option->name, option->value));
    if (arguments->given_count == MT_MOST_GIVEN)
        return mt_usage_error(subcommand, mt_format("give at most %d options", MT_MOST_GIVEN));
    int index = (int)(option - subcommand->options), count = arguments->given_count++;
    arguments->given[count].option = index;
    arguments->given[count].value = arguments->values[index] = value ? value : "";
    return NULL;
}

mt_error mt_parse_arguments(const mt_subcommand *subcommand, char **argv, mt_arguments *arguments,
                            bool *wants_help) {
    /* Operands are gathered in place, over words already read. */
    *arguments = (mt_arguments){.operands = argv};
    bool takes_options = true;
    for (char **word = argv + 1; *word; word++) {
        if (!takes_options || (*word)[0] != '-' || (*word)[1] == '\0') {
            arguments->operands[arguments->operand_count++] = *word;
            takes_options &= !subcommand->takes_command;
        } else if (strcmp(*word, "--") == 0) {
            takes_options = false;
        } else if (strcmp(*word, "--help") == 0 || strcmp(*word, "-h") == 0) {
            *wants_help = true;
        } else {
            mt_error error = take_option(subcommand, &word, arguments);
            if (error)
                return error;
        }
    }
    arguments->operands[arguments->operand_count] = NULL;
    return NULL;
}

mt_error mt_parse_count(const char *option, const char *text, int64_t lowest, int64_t highest,
                        int64_t *count) {
    char *end;
    errno = 0;
    *count = strtoll(text, &end, 10);
    if (isdigit((unsigned char)*text) && *end == '\0' && errno == 0 && *count >= lowest && *count <= highest)
        return NULL;
    return mt_format("%s takes a whole number from %" PRId64 " to %" PRId64 ", not %s.", option, lowest,
                     highest, mt_quoted(text));
}
