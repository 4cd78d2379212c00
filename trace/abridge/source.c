#include "trace/abridge/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>

_Static_assert((int)MT_MAX_DEVICES <= (int)MT_ALLOCATOR_BIT, "a device shares its byte with that bit");

static void note_definition(mt_source *source, const mt_record *record) {
    const size_t prefix = sizeof MT_RANGE_OPTIMIZER_PREFIX - 1;
    if (record->type == MT_STRING && source->string_count < MT_MAX_DEFINITIONS) {
        uint64_t id = ++source->string_count;
        if (record->string.length >= prefix &&
            memcmp(record->string.bytes, MT_RANGE_OPTIMIZER_PREFIX, prefix) == 0)
            source->updates[id / 8] |= (uint8_t)(1 << id % 8);
    } else if (record->type == MT_CONTEXT && source->context_count < MT_MAX_DEFINITIONS) {
        bool is_of_allocator = record->context.flags & MT_CONTEXT_ALLOCATOR;
        source->contexts[++source->context_count] =
            (uint8_t)(record->context.device % MT_MAX_DEVICES | (is_of_allocator ? MT_ALLOCATOR_BIT : 0));
        source->uses_allocator |= is_of_allocator && record->context.device != MT_HOST_DEVICE;
    }
}

bool mt_source_open(const char *path, uint32_t end_chunk, const atomic_bool *is_cancelled,
                    mt_source *source) {
    *source = (mt_source){.end_chunk = end_chunk, .is_cancelled = is_cancelled};
    mt_read_status status = mt_chunks_open(open(path, O_RDONLY | O_CLOEXEC), &source->chunks);
    /* Only the pages that are used take memory. */
    source->contexts = calloc(MT_MAX_DEFINITIONS + 1, 1);
    source->updates = calloc(MT_MAX_DEFINITIONS / 8 + 1, 1);
    mt_cursor *cursor = calloc(1, sizeof *cursor);
    if (status == MT_READ_OK && (!source->contexts || !source->updates || !cursor))
        status = MT_READ_SYSTEM_ERROR;
    if (status == MT_READ_OK) {
        for (mt_record record; mt_next_record(&source->chunks, cursor, MT_CHUNK_DEFINITIONS, &record);)
            note_definition(source, &record);
        source->length = mt_event_bytes(&source->chunks, end_chunk);
        status = cursor->status;
    }
    free(cursor);
    if (status > MT_READ_SYSTEM_ERROR)
        errno = EIO;
    return status == MT_READ_OK;
}

void mt_source_close(mt_source *source) {
    mt_chunks_close(&source->chunks);
    free(source->contexts);
    free(source->updates);
}
