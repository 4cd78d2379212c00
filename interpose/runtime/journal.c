#include "interpose/runtime/journal.h"

#include "interpose/runtime/notices.h"
#include "trace/codec.h"

#include <stdlib.h>

static uint8_t *bytes;
static size_t used, capacity;

bool mt_journal_add(const mt_record *definition) {
    size_t needed = used + mt_encoded_size_bound(definition);
    if (needed > capacity) {
        uint8_t *larger = realloc(bytes, 2 * needed);
        if (!larger)
            return false;
        bytes = larger;
        capacity = 2 * needed;
    }
    used += mt_encode(&(mt_codec){0}, definition, bytes + used);
    return true;
}

bool mt_journal_write(mt_writer *writer) {
    for (size_t at = 0; at < used;) {
        mt_record definition;
        at += mt_decode(&(mt_codec){0}, bytes + at, used - at, &definition);
        if (!mt_writer_append(writer, &definition))
            return false;
    }
    return true;
}

static void reset_in_child(void) {
    bytes = NULL;
    used = capacity = 0;
}
MT_LISTEN(forked, reset_in_child);

size_t mt_journal_size(void) {
    return used;
}
