/* Output for millions of small records, where a call to stdio for each field would take most of the time.
 *
 * Ask for room, write into it with functions that return the end of what they wrote, and commit that end. */
#pragma once

#include "base/memory.h"

#include <stdio.h>

enum { MT_BUFFER_SIZE = 1 << 18, MT_LONGEST_DECIMAL = 20 };

/* Set `out`, and zero the rest. A failed write is left in the stream's error flag. */
typedef struct {
    FILE *out;
    size_t used;
    char bytes[MT_BUFFER_SIZE];
} mt_buffer;

static inline void mt_flush(mt_buffer *buffer) {
    fwrite(buffer->bytes, 1, buffer->used, buffer->out);
    buffer->used = 0;
}

/* `size` is at most MT_BUFFER_SIZE. */
static inline char *mt_room_for(mt_buffer *buffer, size_t size) {
    if (buffer->used + size > MT_BUFFER_SIZE)
        mt_flush(buffer);
    return buffer->bytes + buffer->used;
}

static inline void mt_commit(mt_buffer *buffer, const char *end) {
    buffer->used = (size_t)(end - buffer->bytes);
}

/* Asks for room, writes and commits, for bytes of any length. */
static inline void mt_buffer_bytes(mt_buffer *buffer, const char *bytes, size_t size) {
    for (size_t part; size > 0; bytes += part, size -= part) {
        part = size < MT_BUFFER_SIZE ? size : MT_BUFFER_SIZE;
        mt_commit(buffer, mempcpy(mt_room_for(buffer, part), bytes, part));
    }
}

static inline char *mt_write_text(char *at, const char *text) {
    return mempcpy(at, text, strlen(text));
}

/* Needs room for MT_LONGEST_DECIMAL bytes, however short the number. Several times as fast as sprintf. */
static inline char *mt_write_decimal(char *at, int64_t value) {
    char digits[2 * MT_LONGEST_DECIMAL] = {0}, *end = digits + MT_LONGEST_DECIMAL, *first = end;
    uint64_t rest = value < 0 ? -(uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    memcpy(at, first, MT_LONGEST_DECIMAL);
    return at + (end - first);
}
