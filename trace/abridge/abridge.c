#include "trace/abridge/abridge.h"

#include "trace/abridge/draft.h"

#include <errno.h>
#include <unistd.h>

/* What lives into the kept stretches takes room too, and is not known until they are chosen. */
enum { ATTEMPTS = 4, SHRINKAGE = 3, SMALLEST_BIRTH = 6 };

typedef struct {
    mt_survivors *found;
    size_t capacity, most;
    uint64_t kept_until; /* the position after the latest record that is kept whole */
    int error;
} search;

static void add_survivor(void *owner, const mt_held *held) {
    search *among = owner;
    mt_survivors *found = among->found;
    if (held->is_kept || among->error)
        return;
    if (found->count == among->capacity) {
        among->capacity = 2 * among->capacity + 1024;
        uint64_t *births =
            found->count < among->most ? realloc(found->births, among->capacity * sizeof *births) : NULL;
        if (!births) {
            among->error = found->count < among->most ? ENOMEM : EOVERFLOW;
            return;
        }
        found->births = births;
    }
    found->births[found->count++] = held->born;
}

static int by_value(const void *a, const void *b) {
    uint64_t first = *(const uint64_t *)a, second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

static bool find_survivors(const mt_source *source, const mt_plan *plan, uint64_t room, mt_survivors *found) {
    mt_walk *walk = mt_walk_begin(source);
    if (!walk)
        return false;
    search among = {found, .most = room / SMALLEST_BIRTH};
    for (size_t next = 0; !among.error && mt_walk_read(walk);) {
        bool is_planned = mt_is_planned(plan, walk, &next);
        among.kept_until = is_planned ? walk->next_position : among.kept_until;
        mt_walk_apply(walk);
        if (walk->effect == MT_OPENS)
            walk->held->is_kept = is_planned;
        else if (walk->effect == MT_CLOSES && walk->held->born < among.kept_until)
            add_survivor(&among, walk->held);
    }
    mt_walk_visit(walk, add_survivor, &among);
    if (found->count > 0)
        qsort(found->births, found->count, sizeof *found->births, by_value);
    walk->error = walk->error ? walk->error : among.error;
    return mt_walk_end(walk);
}

static bool attempt(const mt_abridgement *wanted, const mt_source *source, uint64_t budget) {
    mt_plan plan;
    mt_survivors survivors = {0};
    unlink(wanted->draft);
    bool is_done = mt_make_plan(source, budget, &plan) &&
                   find_survivors(source, &plan, wanted->room, &survivors) &&
                   mt_write_draft(source, &plan, &survivors, wanted->draft, wanted->room);
    free(survivors.births);
    return is_done;
}

bool mt_abridge(const mt_abridgement *wanted) {
    mt_source source;
    bool is_done = false;
    if (mt_source_open(wanted->trace, wanted->end_chunk, &wanted->is_cancelled, &source)) {
        uint64_t budget = wanted->room;
        for (int i = 0; i < ATTEMPTS && !is_done && (i == 0 || errno == EOVERFLOW); i++, budget /= SHRINKAGE)
            is_done = attempt(wanted, &source, budget);
    }
    int error = errno;
    mt_source_close(&source);
    if (!is_done)
        unlink(wanted->draft);
    errno = error;
    return is_done;
}
