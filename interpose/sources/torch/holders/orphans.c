#include "interpose/sources/torch/holders/orphans.h"

#include "interpose/sources/torch/holders/graphs.h"
#include "interpose/sources/torch/labels/heap.h"
#include "interpose/sources/torch/labels/tensors.h"
#include "trace/records.h"

/* The newest are taken. What is garbage among some objects is garbage among all. */
enum { MOST_ORPHANS = 1 << 18 };

typedef struct {
    PyObject *object;
    int32_t outside; /* references that come from no orphan */
    bool is_alive;
} orphan;

typedef struct {
    mt_reach *reach;
    mt_objects newest_first, waiting;
    mt_map orphans;
} census;

static orphan *orphan_at(const census *of, const PyObject *object) {
    return object ? mt_map_find(&of->orphans, (uintptr_t)object, sizeof(orphan)) : NULL;
}

static bool take_if_unseen(PyObject *object, void *argument) {
    census *of = argument;
    if (!mt_has_seen(of->reach, object) && mt_has_references(object)) {
        orphan *added = mt_map_enter_densely(&of->orphans, (uintptr_t)object, sizeof *added);
        if (!added || !MT_PUSH(of->newest_first, object))
            return false;
        added->outside = (int32_t)mt_smaller(*(const uint32_t *)object, INT32_MAX);
    }
    return of->newest_first.count < MOST_ORPHANS && mt_may_go_on(of->reach);
}

static int count_inner_reference(PyObject *referent, void *argument) {
    census *of = argument;
    orphan *inner = orphan_at(of, referent);
    if (inner)
        inner->outside--;
    return !mt_may_go_on(of->reach);
}

static int keep_alive(PyObject *referent, void *argument) {
    census *of = argument;
    orphan *inner = orphan_at(of, referent);
    if (inner && !inner->is_alive) {
        inner->is_alive = true;
        of->reach->is_cut |= !MT_PUSH(of->waiting, referent);
    }
    return !mt_may_go_on(of->reach);
}

static void find_the_living(census *of) {
    MT_EACH_POINTER(object, of->newest_first)
        mt_traverse(object, count_inner_reference, of);
    MT_EACH_POINTER(object, of->newest_first)
        if (orphan_at(of, object)->outside != 0)
            keep_alive(object, of);
    for (size_t i = 0; i < of->waiting.count; i++)
        mt_traverse(of->waiting.items[i], keep_alive, of);
}

/* A cycle is best known by an exception in it, then by an instance of some class, and last by a bare tensor.
 */
enum { RANKS = 4 };

static int rank_of(const PyObject *object) {
    unsigned long flags = mt_type_flags(mt_type_of(object));
    return flags & MT_TYPE_IS_EXCEPTION ? 0 : mt_is_tensor(object) ? 3 : flags & MT_TYPE_IS_ON_HEAP ? 1 : 2;
}

/* The oldest come first, since an object is usually older than its parts. A graph's tensors seem to be held
 * from outside, so graphs are walked before those are taken. */
static void add_roots(census *of, mt_holder_kind kind) {
    for (int rank = 0; rank < RANKS; rank++) {
        for (size_t i = of->newest_first.count; i-- > 0 && !of->reach->is_cut;) {
            PyObject *object = of->newest_first.items[i];
            const orphan *known = mt_has_seen(of->reach, object) ? NULL : orphan_at(of, object);
            if (known && (kind == MT_HELD_BY_CYCLE ? !known->is_alive : known->outside != 0) &&
                rank_of(object) == rank) {
                mt_add_root(of->reach, object, (mt_root){.kind = kind});
                mt_follow_links(of->reach);
            }
        }
        mt_walk_graphs(of->reach, NULL);
    }
}

void mt_search_orphans(mt_reach *reach) {
    census of = {.reach = reach};
    bool has_all = mt_visit_heap(take_if_unseen, &of);
    find_the_living(&of);
    add_roots(&of, MT_HELD_BY_CYCLE);
    reach->is_past_names = true;
    if (has_all)
        add_roots(&of, MT_HELD_BY_NATIVE);
    MT_FREE(of.newest_first);
    MT_FREE(of.waiting);
    MT_FREE_MAP(of.orphans, orphan);
}
