/* Records to bytes and back:   | type | length | [time] field field ... |   all but type are varints. */
#pragma once

#include "trace/records.h"
#include "trace/varint.h"

#include <stddef.h>

enum { MT_MAX_RECORD_SIZE = MT_MAX_STRING + 4 };

/* Times and addresses are stored as changes. Zero this at the start of each chunk. */
typedef struct {
    uint64_t time, address;
} mt_codec;

/* How many of a record's fields have meaning. 0 for a string or an unknown type. */
size_t mt_field_count(const mt_record *record);

/* Whether each id in a record is among that many definitions of its type. */
bool mt_refers_within(const mt_record *record, const uint64_t counts[MT_DEFINITIONS_END]);

/* The most bytes that mt_encode may write for this record. */
size_t mt_encoded_size_bound(const mt_record *record);

/* Returns the bytes written. A string is cut to MT_MAX_STRING bytes. */
size_t mt_encode(mt_codec *codec, const mt_record *record, uint8_t *out);

/* Parts of mt_encode, for the writer's quick path. Each returns the end of what it wrote. */
static inline uint8_t *mt_put_time(mt_codec *codec, uint64_t time, uint8_t *out) {
    uint64_t elapsed = time > codec->time ? time - codec->time : 0;
    codec->time += elapsed;
    return mt_put_varint(out, elapsed);
}

static inline uint8_t *mt_put_birth(mt_codec *codec, uint64_t address, uint64_t size, uint64_t context,
                                    uint8_t *out) {
    out = mt_put_varint(out, mt_pack_address(&codec->address, address));
    return mt_put_varint(mt_put_varint(out, mt_pack_bytes(size)), context);
}

/* Returns the bytes read, or 0 if they are not a record. A string points into the input. An unknown
 * type, and unknown fields at the end of a record, are skipped; absent fields are zero. */
size_t mt_decode_any(mt_codec *codec, const uint8_t *in, size_t available, mt_record *record);

/* Whether the next is one of the two types that make up nearly all of a trace, with bytes to spare after it.
 */
static inline bool mt_is_quick(const uint8_t *in, size_t available) {
    enum { LONGEST = 0x7f, SLACK = 16 };
    return available >= 2 + LONGEST + SLACK && (in[0] | 1) == MT_BLOCK_FREE && in[1] <= LONGEST;
}

__attribute__((always_inline)) static inline size_t mt_decode_quick(mt_codec *codec, const uint8_t *in,
                                                                    mt_record *record) {
    const uint8_t *at = in + 2, *end = at + in[1];
    record->type = in[0];
    record->time = codec->time += mt_get_varint(&at, end);
    record->alloc.address = mt_unpack_address(&codec->address, mt_get_ragged_varint(&at, end));
    if (in[0] == MT_BLOCK_FREE) {
        record->free.is_collected = mt_get_varint(&at, end);
    } else {
        record->alloc.size = mt_unpack_bytes(mt_get_ragged_varint(&at, end));
        record->alloc.context = mt_get_varint(&at, end);
        record->alloc.shape = mt_get_varint(&at, end);
        record->alloc.restated = mt_get_varint(&at, end);
    }
    return at > end ? 0 : (size_t)(end - in);
}

/* By whichever of the two will do. */
static inline size_t mt_decode(mt_codec *codec, const uint8_t *in, size_t available, mt_record *record) {
    return mt_is_quick(in, available) ? mt_decode_quick(codec, in, record)
                                      : mt_decode_any(codec, in, available, record);
}
