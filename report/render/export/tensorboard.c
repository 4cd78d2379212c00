/* An event file is a row of TFRecords, each an Event of TensorBoard's event.proto. */
#include "report/render/export/exports.h"

#define FILE_VERSION "brain.Event:2"

/* A field's key is its number and then, in three bits, its wire type. */
enum { VARINT = 0, FIXED_64 = 1, BYTES = 2, FIXED_32 = 5 };
enum {
    EVENT_WALL_TIME = 1 << 3 | FIXED_64,
    EVENT_STEP = 2 << 3 | VARINT,
    EVENT_FILE_VERSION = 3 << 3 | BYTES,
    EVENT_SUMMARY = 5 << 3 | BYTES,
    SUMMARY_VALUE = 1 << 3 | BYTES,
    VALUE_TAG = 1 << 3 | BYTES,
    VALUE_SIMPLE = 2 << 3 | FIXED_32,
};

/* The figures of a step: the two peaks, then the roles. A tag is made of numbers and names of ours. */
enum { ALLOCATED, RESERVED, FIRST_ROLE, FIGURES = FIRST_ROLE + MT_ROLES, LONGEST_VALUE = 160 };

typedef struct {
    size_t size;
    uint8_t bytes[(FIGURES + 1) * LONGEST_VALUE];
} message;

static void add_raw(message *to, const void *bytes, size_t size) {
    memcpy(to->bytes + to->size, bytes, size);
    to->size += size;
}

static void add_varint(message *to, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        to->bytes[to->size++] = (uint8_t)(value | 0x80);
    to->bytes[to->size++] = (uint8_t)value;
}

static void add_field(message *to, unsigned key, const void *bytes, size_t size) {
    add_varint(to, key);
    if (key % 8 == BYTES)
        add_varint(to, size);
    add_raw(to, bytes, size);
}

/* CRC-32C, rotated and offset as TFRecord has it. */
static uint32_t checksum(const void *bytes, size_t size) {
    static uint32_t table[256];
    for (uint32_t byte = table[1] ? 256 : 0; byte < 256; byte++) {
        table[byte] = byte;
        for (int bit = 0; bit < 8; bit++)
            table[byte] = table[byte] >> 1 ^ (table[byte] & 1 ? 0x82f63b78 : 0);
    }
    uint32_t crc = UINT32_MAX;
    for (size_t i = 0; i < size; i++)
        crc = crc >> 8 ^ table[(uint8_t)crc ^ ((const uint8_t *)bytes)[i]];
    return (~crc >> 15 | ~crc << 17) + 0xa282ead8;
}

static void put_checked(FILE *out, const void *bytes, size_t size) {
    uint32_t sum = checksum(bytes, size);
    fwrite(bytes, 1, size, out);
    fwrite(&sum, sizeof sum, 1, out);
}

static void put_event(FILE *out, double time, uint64_t step, unsigned key, const void *content, size_t size) {
    message event;
    event.size = 0;
    add_field(&event, EVENT_WALL_TIME, &time, sizeof time);
    add_varint(&event, EVENT_STEP);
    add_varint(&event, step);
    add_field(&event, key, content, size);
    put_checked(out, &(uint64_t){event.size}, sizeof(uint64_t));
    put_checked(out, event.bytes, event.size);
}

void mt_begin_tensorboard(FILE *out, const mt_report *report) {
    put_event(out, (double)mt_earliest_start(report), 0, EVENT_FILE_VERSION, FILE_VERSION,
              strlen(FILE_VERSION));
}

static void add_scalar(message *summary, const char *tag, int64_t bytes) {
    message value;
    value.size = 0;
    add_field(&value, VALUE_TAG, tag, strlen(tag));
    add_field(&value, VALUE_SIMPLE, &(float){(float)bytes}, sizeof(float));
    add_field(summary, SUMMARY_VALUE, value.bytes, value.size);
}

/* A role that never has a byte gets no tag, and so no empty chart. */
static void choose_tags(const mt_gpu *gpu, bool names_devices, const char *tags[FIGURES]) {
    const char *group = mt_format("memtrace_rank%" PRId64, gpu->rank);
    if (names_devices)
        group = mt_format("%s_%s_pid%" PRId64, group,
                          mt_is_cpu(gpu) ? "cpu" : mt_format("gpu%u", gpu->device), gpu->pid);
    tags[ALLOCATED] = mt_format("%s/max_allocated", group);
    tags[RESERVED] = mt_format("%s/max_reserved", group);
    MT_EACH(step, gpu->history->points)
        for (mt_role role = 0; role < MT_ROLES; role++)
            if (step->roles[role] && !tags[FIRST_ROLE + role])
                tags[FIRST_ROLE + role] = mt_format("%s/%s", group, mt_roles[role].name);
}

void mt_put_tensorboard_steps(FILE *out, const mt_gpu *gpu, bool names_devices) {
    const char *tags[FIGURES] = {0};
    choose_tags(gpu, names_devices, tags);
    message summary;
    for (const mt_point *step = gpu->history->points.items + 1; step <= MT_LAST(gpu->history->points);
         step++) {
        summary.size = 0;
        add_scalar(&summary, tags[ALLOCATED], step->allocated);
        add_scalar(&summary, tags[RESERVED], step->allocated + step->cache);
        for (mt_role role = 0; role < MT_ROLES; role++)
            if (tags[FIRST_ROLE + role])
                add_scalar(&summary, tags[FIRST_ROLE + role], step->roles[role]);
        put_event(out, (double)gpu->started + (double)step->microseconds / 1e6, step->step, EVENT_SUMMARY,
                  summary.bytes, summary.size);
    }
}
