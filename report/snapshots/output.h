/* The trace that one device of a snapshot is turned into. Equal definitions get one id. */
#pragma once

#include "base/keys.h"
#include "base/text.h"
#include "trace/writer.h"

/* Start it with the writer set and the rest zeroed. */
typedef struct {
    mt_writer *writer;
    mt_error error; /* the first, after which nothing is written; follows the snapshot's name */
    uint64_t time;  /* that events are given */
    mt_keys definitions[MT_DEFINITIONS_END];
} mt_output;

/* These return the id. */
uint64_t mt_output_definition(mt_output *out, mt_record definition);
uint64_t mt_output_string(mt_output *out, const char *text);

void mt_output_property(mt_output *out, const char *key, const char *value);
void mt_output_event(mt_output *out, mt_record event);

static inline void mt_output_mark(mt_output *out, mt_mark kind) {
    mt_output_event(out, (mt_record){MT_MARK, .mark.kind = kind});
}

mt_error mt_close_output(mt_output *out);

/* From errno. */
mt_error mt_explain_no_scratch(void);
