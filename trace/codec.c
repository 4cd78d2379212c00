#include "trace/codec.h"

#include <string.h>

/* One letter for each field: a number, an address, a size in bytes, or the id of a definition. */
static const char *const layouts[MT_EVENTS_END] = {
    [MT_PROPERTY] = "SS",
    [MT_DEVICE] = "nnSS",
    [MT_LIBRARY] = "SSS",
    [MT_FUNCTION] = "LnnS",
    [MT_PYTHON_FRAME] = "PSSn",
    [MT_NATIVE_FRAME] = "NLn",
    [MT_MODULE] = "Snn",
    [MT_MODULE_NAME] = "MS",
    [MT_SHAPE] = "Snnnnnnnnnnnnnnnnn",
    [MT_CONTEXT] = "nnnPPNMM",
    [MT_OWNER] = "nnCnnnC",
    [MT_HOLDER] = "SnnnSSnRSnn",
    [MT_BLOCK_ALLOC] = "abCHn",
    [MT_BLOCK_FREE] = "an",
    [MT_CUDA_ALLOC] = "abCHnnO",
    [MT_CUDA_FREE] = "a",
    [MT_RESERVED] = "nb",
    [MT_OOM] = "nCHO",
    [MT_UPLOAD] = "a",
    [MT_MARK] = "n",
    [MT_RANGE_BEGIN] = "Snn",
    [MT_RANGE_END] = "Snn",
    [MT_LABEL] = "anbnMHnn",
    [MT_PARAMETERS] = "nnnn",
    [MT_END] = "n",
    [MT_MAP] = "abb",
    [MT_UNMAP] = "a",
    [MT_POOL_RESERVED] = "nb",
    [MT_SAMPLE] = "nnbbb",
    [MT_FAILED_CALL] = "SnnC",
    [MT_HOST_ALLOC] = "abCHnnnnb",
    [MT_HOST_FREE] = "abnn",
    [MT_HOST_ORIGIN] = "abCHnnnnb",
    [MT_HOST_PINNED] = "bbb",
    [MT_HOST_PROCESS] = "nnSb",
    [MT_HOST_SAMPLE] = "bbbbbbbbn",
    [MT_HOST_HEAP] = "b",
    [MT_GAP_TOTALS] = "nbbbnn",
    [MT_GAP_END] = "nnnnn",
    [MT_PENDING] = "bb",
    [MT_PENDING_END] = "b",
    [MT_SEARCH] = "nnn",
    [MT_HELD] = "bRSnb",
};

static const uint8_t targets[128] = {
    ['S'] = MT_STRING,       ['L'] = MT_LIBRARY, ['P'] = MT_PYTHON_FRAME,
    ['N'] = MT_NATIVE_FRAME, ['M'] = MT_MODULE,  ['H'] = MT_SHAPE,
    ['C'] = MT_CONTEXT,      ['O'] = MT_OWNER,   ['R'] = MT_HOLDER,
};

static const char *layout_of(mt_record_type type) {
    return type < MT_EVENTS_END && layouts[type] ? layouts[type] : "";
}

size_t mt_field_count(const mt_record *record) {
    if (record->type == MT_SHAPE && record->shape.dimensions < MT_MAX_DIMENSIONS)
        return 2 + record->shape.dimensions;
    return strlen(layout_of(record->type));
}

bool mt_refers_within(const mt_record *record, const uint64_t counts[MT_DEFINITIONS_END]) {
    const char *layout = layout_of(record->type);
    for (size_t i = 0; layout[i]; i++) {
        uint8_t target = targets[(int)layout[i]];
        if (target && record->field[i] > counts[target])
            return false;
    }
    return true;
}

size_t mt_encoded_size_bound(const mt_record *record) {
    if (record->type == MT_STRING)
        return record->string.length < MT_MAX_STRING ? record->string.length + 4 : MT_MAX_RECORD_SIZE;
    return 3 + (1 + MT_MAX_FIELDS) * MT_LONGEST_VARINT;
}

static size_t encode_string(const mt_record *record, uint8_t *out) {
    size_t length = record->string.length < MT_MAX_STRING ? record->string.length : MT_MAX_STRING;
    uint8_t *text = mt_put_varint(out + 1, length);
    memcpy(text, record->string.bytes, length);
    return (size_t)(text - out) + length;
}

static uint8_t *encode_fields(mt_codec *codec, const mt_record *record, uint8_t *out) {
    const char *layout = layout_of(record->type);
    size_t count = mt_field_count(record);
    while (count > 0 && record->field[count - 1] == 0 && layout[count - 1] != 'a')
        count--;
    for (size_t i = 0; i < count; i++) {
        uint64_t value = record->field[i];
        out = mt_put_varint(out, layout[i] == 'a'   ? mt_pack_address(&codec->address, value)
                                 : layout[i] == 'b' ? mt_pack_bytes(value)
                                                    : value);
    }
    return out;
}

/* The same without the table, for the two types that make up nearly all of a trace. */
static uint8_t *encode_block(mt_codec *codec, const mt_record *record, uint8_t *out) {
    if (record->type == MT_BLOCK_FREE) {
        out = mt_put_varint(out, mt_pack_address(&codec->address, record->free.address));
        return record->free.is_collected ? mt_put_varint(out, record->free.is_collected) : out;
    }
    out = mt_put_birth(codec, record->alloc.address, record->alloc.size, record->alloc.context, out);
    if (record->alloc.shape || record->alloc.restated)
        out = mt_put_varint(out, record->alloc.shape);
    return record->alloc.restated ? mt_put_varint(out, record->alloc.restated) : out;
}

size_t mt_encode(mt_codec *codec, const mt_record *record, uint8_t *out) {
    out[0] = (uint8_t)record->type;
    if (record->type == MT_STRING)
        return encode_string(record, out);

    uint8_t *payload = out + 2, *end = payload;
    if (mt_is_event(record->type))
        end = mt_put_time(codec, record->time, end);
    end = record->type == MT_BLOCK_ALLOC || record->type == MT_BLOCK_FREE ? encode_block(codec, record, end)
                                                                          : encode_fields(codec, record, end);
    size_t length = (size_t)(end - payload);
    if (length >= 0x80) /* Rare: the length needs a second byte. */
        memmove(payload + 1, payload, length);
    return (size_t)(mt_put_varint(out + 1, length) - out) + length;
}

static bool decode_fields(mt_codec *codec, const uint8_t *in, const uint8_t *end, mt_record *record) {
    if (mt_is_event(record->type))
        record->time = codec->time += mt_get_varint(&in, end);
    const char *layout = layout_of(record->type);
    for (size_t i = 0; layout[i]; i++) {
        uint64_t value = mt_get_varint(&in, end);
        record->field[i] = layout[i] == 'a'   ? mt_unpack_address(&codec->address, value)
                           : layout[i] == 'b' ? mt_unpack_bytes(value)
                                              : value;
    }
    return in <= end && (record->type != MT_SHAPE || record->shape.dimensions <= MT_MAX_DIMENSIONS);
}

size_t mt_decode_any(mt_codec *codec, const uint8_t *in, size_t available, mt_record *record) {
    if (available < 2 || in[0] == 0)
        return 0;
    const uint8_t *payload = in + 1, *end = in + available;
    uint64_t length = mt_get_varint(&payload, end);
    if (payload > end || length > (uint64_t)(end - payload))
        return 0;
    record->type = in[0];
    if (record->type == MT_STRING) {
        record->string.bytes = (const char *)payload;
        record->string.length = length;
    } else if (!decode_fields(codec, payload, payload + length, record)) {
        return 0;
    }
    return (size_t)(payload - in) + length;
}
