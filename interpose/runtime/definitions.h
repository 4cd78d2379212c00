/* Gives each definition its id, and remembers them within a bound. The recorder's lock serialises calls.
 *
 * A job may make new shapes, names or modules without end. What is forgotten is only defined again. */
#pragma once

#include "trace/codec.h"

/* The definition's id; 0 if it is new, or has been forgotten. */
uint32_t mt_known_id(const mt_record *definition);

/* The id of a definition that has just been written. It is remembered if asked, and if memory allows. */
uint32_t mt_next_id(const mt_record *definition, bool remembers);

/* Whether one more of that type is within what a reader takes, with room to spare for vital ones. */
bool mt_has_ids_left(mt_record_type type);

typedef struct {
    const void *bytes;
    size_t size;
} mt_content;

/* The bytes that tell a definition from others of its type. */
static inline mt_content mt_content_of(const mt_record *definition) {
    if (definition->type == MT_STRING)
        return (mt_content){definition->string.bytes, definition->string.length};
    size_t size = definition->type == MT_CONTEXT ? sizeof definition->context
                                                 : mt_field_count(definition) * sizeof *definition->field;
    return (mt_content){definition->field, size};
}
