#include "interpose/runtime/backlog.h"

#include "interpose/runtime/notices.h"
#include "interpose/runtime/quick_path.h"

#include <stdatomic.h>

enum { SLOTS = 2048 };

/* A slot is ready once its ticket is its event's sequence number plus one. */
static struct {
    _Atomic uint64_t ticket;
    mt_record event;
} slots[SLOTS];

MT_QUICK_DATA static _Atomic uint64_t claimed, taken;

bool mt_backlog_add(const mt_record *event) {
    uint64_t sequence = claimed;
    do {
        if (sequence >= taken + SLOTS)
            return false;
    } while (!atomic_compare_exchange_weak(&claimed, &sequence, sequence + 1));
    slots[sequence % SLOTS].event = *event;
    slots[sequence % SLOTS].ticket = sequence + 1;
    return true;
}

MT_QUICK bool mt_backlog_is_empty(void) {
    return claimed == taken;
}

bool mt_backlog_is_ready(void) {
    uint64_t sequence = taken;
    return slots[sequence % SLOTS].ticket == sequence + 1;
}

bool mt_backlog_take(mt_record *event) {
    if (!mt_backlog_is_ready())
        return false;
    uint64_t sequence = taken;
    *event = slots[sequence % SLOTS].event;
    taken = sequence + 1;
    return true;
}

static void reset_in_child(void) {
    taken = claimed;
}
MT_LISTEN(forked, reset_in_child);
