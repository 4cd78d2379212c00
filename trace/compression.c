#include "trace/compression.h"

#include "base/hash.h"
#include "trace/disk.h"

#include <errno.h>
#include <sys/mman.h>

#define ZSTD_STATIC_LINKING_ONLY /* for contexts in memory of our own */
#include <zstd.h>

/* The window, of 1 MiB, must hold a whole step. Only the part of a workspace that zstd uses takes memory. */
enum { LEVEL = 1, WINDOW_LOG = 20, WORKSPACE = 3 << 20 };

/* A record begins: | type | length | time ... */
enum { LENGTH_AT = 1, TIME_AT = 2, MOST_RECORDS = MT_CHUNK_SIZE / 2 };

/* zstd calls these hooks wherever a process defines them. Ours say "do not trace", so that a job's own are
 * never given our contexts. */
unsigned long long decline_compression_trace(void) __asm__("ZSTD_trace_compress_begin");
unsigned long long decline_compression_trace(void) {
    return 0;
}
unsigned long long decline_decompression_trace(void) __asm__("ZSTD_trace_decompress_begin")
    __attribute__((alias("ZSTD_trace_compress_begin")));

struct mt_compressor {
    uint64_t workspace[WORKSPACE / sizeof(uint64_t)];
    ZSTD_CCtx *zstd;
    bool is_in_frame;
    uint8_t records[MT_CHUNK_SIZE], lengths[MOST_RECORDS];
    mt_piece piece;
};

struct mt_decompressor {
    uint64_t workspace[WORKSPACE / sizeof(uint64_t)];
    ZSTD_DCtx *zstd;
    uint8_t lengths[MOST_RECORDS];
};

mt_compressor *mt_compressor_create(void) {
    mt_compressor *compressor = mt_map_zeros(NULL, sizeof *compressor);
    if (!compressor)
        return NULL;
    madvise(compressor, sizeof *compressor, MADV_DONTFORK);
    compressor->zstd = ZSTD_initStaticCStream(compressor->workspace, WORKSPACE);
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_compressionLevel, LEVEL);
    ZSTD_CCtx_setParameter(compressor->zstd, ZSTD_c_windowLog, WINDOW_LOG);
    return compressor;
}

void mt_compressor_free(mt_compressor *compressor) {
    if (compressor)
        munmap(compressor, sizeof *compressor);
}

uint8_t *mt_compressor_input(mt_compressor *compressor) {
    return compressor->records;
}

static bool feed(ZSTD_CCtx *zstd, ZSTD_outBuffer *out, const void *bytes, size_t size,
                 ZSTD_EndDirective end) {
    ZSTD_inBuffer in = {bytes, size, 0};
    size_t left = ZSTD_compressStream2(zstd, out, &in, end);
    return !ZSTD_isError(left) && in.pos == size && (end == ZSTD_e_continue || left == 0);
}

const mt_piece *mt_compress(mt_compressor *compressor, uint32_t sequence, uint32_t used) {
    uint8_t *records = compressor->records, *times = compressor->piece.bytes;
    uint32_t checksum = (uint32_t)XXH3_64bits(records, used), count = 0;
    for (uint32_t at = 0; at + TIME_AT < used; at += TIME_AT + compressor->lengths[count++]) {
        compressor->lengths[count] = records[at + LENGTH_AT];
        times[count] = records[at + TIME_AT];
        records[at + TIME_AT] = 0;
    }
    bool begins_frame = !compressor->is_in_frame || sequence % MT_PIECES_IN_FRAME == 0;
    if (begins_frame)
        ZSTD_CCtx_reset(compressor->zstd, ZSTD_reset_session_only);
    compressor->is_in_frame = true;
    ZSTD_outBuffer out = {times + count, MT_LONGEST_PIECE - count, 0};
    errno = ENOMEM;
    if (!feed(compressor->zstd, &out, compressor->lengths, count, ZSTD_e_continue) ||
        !feed(compressor->zstd, &out, records, used, ZSTD_e_flush))
        return NULL;
    compressor->piece.header =
        (mt_piece_header){(uint16_t)used, (uint16_t)count, (uint32_t)out.pos, begins_frame, checksum};
    return &compressor->piece;
}

mt_decompressor *mt_decompressor_create(void) {
    mt_decompressor *decompressor = mt_map_zeros(NULL, sizeof *decompressor);
    if (!decompressor)
        return NULL;
    decompressor->zstd = ZSTD_initStaticDStream(decompressor->workspace, WORKSPACE);
    ZSTD_DCtx_setParameter(decompressor->zstd, ZSTD_d_windowLogMax, WINDOW_LOG);
    return decompressor;
}

void mt_decompressor_free(mt_decompressor *decompressor) {
    if (decompressor)
        munmap(decompressor, sizeof *decompressor);
}

static bool drain(ZSTD_DCtx *zstd, ZSTD_inBuffer *in, void *bytes, size_t size) {
    ZSTD_outBuffer out = {bytes, size, 0};
    return size == 0 || (!ZSTD_isError(ZSTD_decompressStream(zstd, &out, in)) && out.pos == size);
}

bool mt_decompress(mt_decompressor *decompressor, const mt_piece *piece, uint8_t *records) {
    const uint32_t used = piece->header.used, count = piece->header.records;
    const uint8_t *times = piece->bytes, *lengths = decompressor->lengths;
    if (piece->header.begins_frame)
        ZSTD_DCtx_reset(decompressor->zstd, ZSTD_reset_session_only);
    ZSTD_inBuffer in = {times + count, piece->header.zstd_size, 0};
    if (used > MT_CHUNK_ROOM || count > MOST_RECORDS ||
        !drain(decompressor->zstd, &in, decompressor->lengths, count) ||
        !drain(decompressor->zstd, &in, records, used))
        return false;
    size_t at = TIME_AT;
    for (size_t i = 0; i < count && at < used; at += TIME_AT + lengths[i++])
        records[at] = times[i];
    return at >= used && piece->header.checksum == (uint32_t)XXH3_64bits(records, used);
}
