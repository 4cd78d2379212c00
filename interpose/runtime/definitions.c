#include "interpose/runtime/definitions.h"

#include "interpose/runtime/cache.h"
#include "interpose/runtime/notices.h"

#include <string.h>

enum { MOST_BYTES = 8 << 20 };

static mt_cache known[MT_DEFINITIONS_END];
static uint32_t written[MT_DEFINITIONS_END];

uint32_t mt_known_id(const mt_record *definition) {
    mt_content key = mt_content_of(definition);
    const mt_cached *found = mt_cache_find(&known[definition->type], key.bytes, key.size);
    return found ? found->id : 0;
}

/* Empties the largest cache, since that is the kind of definition that the job keeps making. */
static void stay_within_bound(void) {
    mt_cache *largest = known;
    size_t bytes = 0;
    for (mt_cache *each = known; each < known + MT_DEFINITIONS_END; each++) {
        bytes += each->bytes;
        largest = each->bytes > largest->bytes ? each : largest;
    }
    if (bytes > MOST_BYTES)
        mt_cache_clear(largest);
}

uint32_t mt_next_id(const mt_record *definition, bool remembers) {
    uint32_t id = ++written[definition->type];
    if (remembers) {
        mt_content key = mt_content_of(definition);
        stay_within_bound();
        mt_cache_add(&known[definition->type], key.bytes, key.size, (mt_cached){.id = id});
    }
    return id;
}

bool mt_has_ids_left(mt_record_type type) {
    return written[type] < (type == MT_FUNCTION ? MT_MAX_FUNCTIONS : MT_MAX_DEFINITIONS / 2);
}

static void reset_in_child(void) {
    memset(known, 0, sizeof known);
    memset(written, 0, sizeof written);
}
MT_LISTEN(forked, reset_in_child);
