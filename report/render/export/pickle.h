/* Writes Python's pickle, protocol 4, with only the opcodes that PyTorch's viewer reads too.
 * Values are pushed on a stack, as the format's own machine has them. */
#pragma once

#include "base/keys.h"
#include "base/text.h"

#include <stdio.h>

typedef struct {
    FILE *out;
    mt_keys memo;
} mt_pickle;

mt_pickle mt_pickle_begin(FILE *out);
void mt_pickle_end(mt_pickle *pickle);

void mt_pickle_integer(mt_pickle *pickle, uint64_t value);
void mt_pickle_boolean(mt_pickle *pickle, bool value);

/* UTF-8 that lasts as long as the pickle, since it is remembered by its address. */
void mt_pickle_text(mt_pickle *pickle, const char *text);

/* Between these two, push keys and values by turns. */
void mt_pickle_begin_dict(mt_pickle *pickle);
void mt_pickle_end_dict(mt_pickle *pickle);

/* Push a list, and then append each value after pushing it. */
void mt_pickle_list(mt_pickle *pickle);
void mt_pickle_append(mt_pickle *pickle);

/* Pushes the value that was remembered under a kind (not 0) and id, if one was. */
bool mt_pickle_recall(mt_pickle *pickle, uint64_t kind, uint64_t id);

/* Of the value just pushed. */
void mt_pickle_remember(mt_pickle *pickle, uint64_t kind, uint64_t id);
