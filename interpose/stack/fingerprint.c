#include "interpose/stack/fingerprint.h"

#include "base/scope.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/arena.h"
#include "interpose/runtime/notices.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/stack/unwinder.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

enum { BUCKET_BITS = 12, LONGEST_CHAIN = 128, MOST_WORDS = 512, MOST_BYTES = 4 << 20 };

/* One word to check:   | 16 bits: its index from the frame | 48 bits: its value | */
enum { VALUE_BITS = 48 };
#define VALUE_MASK ((UINT64_C(1) << VALUE_BITS) - 1)

typedef struct mt_fingerprint {
    const struct mt_fingerprint *next;
    const uintptr_t *frame;
    _Atomic uint32_t id; /* 0 once it is forgotten */
    uint32_t count;
    uint64_t words[];
} fingerprint;

typedef struct {
    const uintptr_t *frame;
    uint32_t count;
    uint64_t words[MOST_WORDS];
} draft;

static const fingerprint *_Atomic buckets[1 << BUCKET_BITS];
static _Atomic size_t bytes_used;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER; /* a leaf */
static mt_arena memory;

static const fingerprint *_Atomic *bucket_of(const void *frame) {
    return &buckets[((uintptr_t)frame * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - BUCKET_BITS)];
}

MT_QUICK __attribute__((no_sanitize_address)) bool mt_matches_fingerprint(const fingerprint *known,
                                                                          const void *frame) {
    if (known->frame != frame || !known->id)
        return false;
    const uintptr_t *stack = frame;
    for (const uint64_t *word = known->words, *end = word + known->count; word < end; word++)
        if (mt_without_signature(stack[*word >> VALUE_BITS]) != (*word & VALUE_MASK))
            return false;
    return true;
}

uint32_t mt_recognise_stack(const void *frame, const fingerprint **found) {
    const fingerprint *known = *bucket_of(frame);
    while (known && !mt_matches_fingerprint(known, frame))
        known = known->next;
    if (found)
        *found = known;
    return known ? known->id : 0;
}

static bool add_word(void *context, uintptr_t address, uintptr_t value) {
    draft *words = context;
    uintptr_t index = (address - (uintptr_t)words->frame) / sizeof(uintptr_t);
    if (words->count == MOST_WORDS || address % sizeof(uintptr_t) != 0 || index >> (64 - VALUE_BITS) != 0 ||
        value > VALUE_MASK || mt_without_signature(words->frame[index]) != value)
        return false;
    words->words[words->count++] = index << VALUE_BITS | value;
    return true;
}

void mt_fingerprint_stack(const void *frame, uint32_t id) {
    const fingerprint *_Atomic *bucket = bucket_of(frame);
    size_t chain = 0;
    for (const fingerprint *known = *bucket; known; known = known->next)
        chain += known->id != 0;
    draft words = {.frame = frame};
    if (!mt_has_unwinder() || chain >= LONGEST_CHAIN || bytes_used >= MOST_BYTES ||
        !mt_visit_stack_words(frame, add_word, &words) || words.count == 0)
        return;

    size_t size = words.count * sizeof *words.words;
    MT_LOCK(&adding);
    fingerprint *added = mt_arena_take(&memory, sizeof *added + size);
    if (!added)
        return;
    *added = (fingerprint){.next = *bucket, .frame = frame, .id = id, .count = words.count};
    memcpy(added->words, words.words, size);
    bytes_used += sizeof *added + size;
    *bucket = added;
}

void mt_forget_stacks_through(uintptr_t start, uintptr_t end) {
    for (size_t bucket = 0; bucket < 1 << BUCKET_BITS; bucket++)
        for (fingerprint *known = (fingerprint *)buckets[bucket]; known; known = (fingerprint *)known->next)
            for (uint32_t i = 0; i < known->count; i++)
                if ((known->words[i] & VALUE_MASK) - start < end - start)
                    known->id = 0;
}

static void reset_in_child(void) {
    memset((void *)buckets, 0, sizeof buckets);
    bytes_used = 0;
    adding = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    memory = (mt_arena){0};
}
MT_LISTEN(forked, reset_in_child);
