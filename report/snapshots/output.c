#include "report/snapshots/output.h"

#include "report/snapshots/values.h"
#include "trace/codec.h"

#include <errno.h>

mt_error mt_explain_no_scratch(void) {
    return mt_format(
        "needs a temporary file, which cannot be written (%s). Set TMPDIR to a folder with room.",
        strerror(errno));
}

static void append(mt_output *out, const mt_record *record) {
    if (!out->error && !mt_writer_append(out->writer, record))
        out->error = mt_explain_no_scratch();
}

uint64_t mt_output_definition(mt_output *out, mt_record definition) {
    if (out->error)
        return 0;
    mt_keys *keys = &out->definitions[definition.type];
    size_t known = keys->count;
    size_t number =
        definition.type == MT_STRING
            ? mt_key_number(keys, definition.string.bytes, definition.string.length)
            : mt_key_number(keys, definition.field, mt_field_count(&definition) * sizeof(uint64_t));
    if (number == MT_MAX_DEFINITIONS)
        out->error = MT_OVERSIZED_SNAPSHOT("distinct stacks");
    if (number == known)
        append(out, &definition);
    return number + 1;
}

uint64_t mt_output_string(mt_output *out, const char *text) {
    return mt_output_definition(out, (mt_record){MT_STRING, .string = {text, strnlen(text, MT_MAX_STRING)}});
}

void mt_output_property(mt_output *out, const char *key, const char *value) {
    uint64_t key_id = mt_output_string(out, key);
    mt_output_definition(out, (mt_record){MT_PROPERTY, .property = {key_id, mt_output_string(out, value)}});
}

void mt_output_event(mt_output *out, mt_record event) {
    event.time = out->time;
    append(out, &event);
}

mt_error mt_close_output(mt_output *out) {
    if (!out->error && !mt_writer_flush(out->writer))
        out->error = mt_explain_no_scratch();
    mt_writer_close(out->writer);
    for (mt_record_type type = 0; type < MT_DEFINITIONS_END; type++)
        mt_keys_free(&out->definitions[type]);
    return out->error;
}
