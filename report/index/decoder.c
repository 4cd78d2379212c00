#include "report/index/decoder.h"

#include "base/memory.h"
#include "base/parallel.h"
#include "base/progress.h"
#include "trace/plausible.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>

/* A batch should stay in the nearest cache, unless it goes to another thread, which is slow to wake. */
enum { SMALL_BATCH = 1 << 8, LARGE_BATCH = 1 << 14, EVENTS_FOR_EACH_OTHER = 8, BUFFERS = 3 };
enum { SMALLEST_FILE_FOR_THREAD = 2 << 20 };

typedef struct {
    mt_short_event events[LARGE_BATCH + MT_LOOK_AHEAD];
    mt_record others[LARGE_BATCH / EVENTS_FOR_EACH_OTHER];
    size_t count;
} buffer;

struct mt_decoder {
    const mt_trace *trace;
    int error; /* the errno that goes with the cursor's status */
    bool has_thread;
    _Atomic bool must_stop;
    pthread_t thread;
    sem_t filled, emptied;
    size_t taken;
    mt_cursor cursor;
    buffer buffers[BUFFERS];
};

/* Takes short events for as long as they come. Any that is unusual is left for the general way. */
static mt_short_event *decode_short(mt_decoder *decoder, mt_short_event *out, const mt_short_event *full) {
    mt_cursor *cursor = &decoder->cursor;
    const uint64_t contexts = mt_definition_count(decoder->trace->reader, MT_CONTEXT);
    const uint64_t shapes = mt_definition_count(decoder->trace->reader, MT_SHAPE);
    const uint8_t *in = cursor->bytes + cursor->position, *end = cursor->bytes + cursor->used;
    mt_codec codec = cursor->codec; /* A copy, so that it stays in registers. */
    for (mt_record event; out < full && mt_is_quick(in, (size_t)(end - in)); out++) {
        mt_codec next = codec;
        size_t size = mt_decode_quick(&next, in, &event);
        if (event.type == MT_BLOCK_FREE) {
            if (!size || event.free.is_collected)
                break;
            *out = (mt_short_event){event.time, event.free.address, .size = MT_SHORT_FREE};
        } else {
            if (!size || event.alloc.restated || event.alloc.size >= MT_MAX_SIZE ||
                event.alloc.address == UINT64_MAX || event.alloc.context > contexts ||
                event.alloc.shape > shapes)
                break;
            *out = (mt_short_event){event.time, event.alloc.address, event.alloc.size,
                                    (uint32_t)event.alloc.context, (uint32_t)event.alloc.shape};
        }
        codec = next;
        in += size;
    }
    cursor->codec = codec;
    cursor->position = (uint32_t)(in - cursor->bytes);
    return out;
}

static void fill(mt_decoder *decoder, buffer *into, size_t most) {
    mt_cursor *cursor = &decoder->cursor;
    mt_short_event *out = into->events, *full = out + most;
    uint64_t bytes_before = cursor->bytes_read;
    for (mt_record *other = into->others;
         cursor->status == MT_READ_OK && other < into->others + most / EVENTS_FOR_EACH_OTHER;) {
        if ((out = decode_short(decoder, out, full)) == full)
            break;
        if (!mt_next_event(decoder->trace->reader, cursor, other)) {
            decoder->error = errno;
            break;
        }
        if (mt_is_plausible(decoder->trace, other++))
            *out++ = (mt_short_event){.size = MT_NOT_SHORT};
        else
            cursor->status = MT_READ_DAMAGED;
    }
    into->count = (size_t)(out - into->events);
    if (cursor->bytes_read > bytes_before)
        mt_advance_progress(cursor->bytes_read - bytes_before);
}

static void await(sem_t *signal) {
    while (sem_wait(signal) != 0)
        continue;
}

static void *fill_all(void *argument) {
    mt_decoder *decoder = argument;
    for (size_t next = 0, count = 1; count > 0; next++) {
        await(&decoder->emptied);
        if (decoder->must_stop)
            break;
        fill(decoder, &decoder->buffers[next % BUFFERS], LARGE_BATCH);
        count = decoder->buffers[next % BUFFERS].count;
        sem_post(&decoder->filled);
    }
    return NULL;
}

mt_decoder *mt_new_decoder(const mt_trace *trace, uint64_t file_size) {
    mt_decoder *decoder = mt_allocate(1, sizeof *decoder);
    decoder->trace = trace;
    decoder->has_thread = file_size >= SMALLEST_FILE_FOR_THREAD && mt_count_cores() > 1 &&
                          sem_init(&decoder->filled, 0, 0) == 0 &&
                          sem_init(&decoder->emptied, 0, BUFFERS - 1) == 0 &&
                          pthread_create(&decoder->thread, NULL, fill_all, decoder) == 0;
    return decoder;
}

static void end_thread(mt_decoder *decoder) {
    if (!decoder->has_thread)
        return;
    decoder->must_stop = true;
    sem_post(&decoder->emptied);
    pthread_join(decoder->thread, NULL);
    decoder->has_thread = false;
}

bool mt_next_batch(mt_decoder *decoder, mt_batch *batch) {
    buffer *next = decoder->buffers;
    if (decoder->has_thread) {
        sem_post(&decoder->emptied);
        await(&decoder->filled);
        next += decoder->taken++ % BUFFERS;
    } else {
        fill(decoder, next, SMALL_BATCH);
    }
    if (next->count == 0)
        end_thread(decoder);
    *batch = (mt_batch){next->events, next->events + next->count, next->others};
    return next->count > 0;
}

mt_read_status mt_decoder_status(const mt_decoder *decoder) {
    if (decoder->cursor.status == MT_READ_SYSTEM_ERROR)
        errno = decoder->error;
    return decoder->cursor.status;
}

void mt_decoder_free(mt_decoder *decoder) {
    end_thread(decoder);
    mt_cursor_free(&decoder->cursor);
    free(decoder);
}
