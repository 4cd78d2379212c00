#include "interpose/sources/torch/labels/heap.h"

#include "interpose/runtime/notices.h"

#include <limits.h>
#include <stdatomic.h>

/* PyGC_Head, which lies before each tracked object. The low bits of both links are flags. */
typedef struct {
    uintptr_t next, previous;
} link;

/* struct gc_generation: the head of a ring of objects, with the newest last. */
typedef struct {
    link head;
    int threshold, count;
} generation;

enum { GENERATIONS = 3, LINK_FLAGS = 3 };

/* A long list is read at both ends, since a model is built either before or after the job's data. */
enum { MOST_FROM_EACH_END = 2 << 20 };

static generation *youngest;
static const generation *frozen;
static PyObject *bookmark; /* the last young object that was looked at */
static uintptr_t last_frozen;
static _Atomic bool has_seen_all;
static int pauses, count_before_pause;

static const link *follow(uintptr_t pointer) {
    return (const link *)(pointer & ~(uintptr_t)LINK_FLAGS);
}

static const link *link_of(const PyObject *object) {
    return (const link *)object - 1;
}

static void move_bookmark(void) {
    mt_pause_collector();
    mt_python()->Py_DecRef(bookmark);
    bookmark = mt_python()->PyList_New(0);
    mt_python()->PyErr_Clear();
    mt_resume_collector();
}

/* A new object is the last of the youngest ring, so its next link leads to the collector's own state. */
static generation *find_youngest(void) {
    const mt_python_api *python = mt_python();
    PyObject *newest = python->PyList_New(0);
    generation *found = newest ? (generation *)follow(link_of(newest)->next) : NULL;
    mt_take_result(newest);
    PyObject *thresholds = found ? mt_call_loaded("gc", "get_threshold") : NULL;
    int first, second;
    bool is_known = thresholds && python->PyArg_ParseTuple(thresholds, "ii|i", &first, &second, &(int){0}) &&
                    found[0].threshold == first && found[1].threshold == second;
    python->Py_DecRef(thresholds);
    python->PyErr_Clear();
    return is_known ? found : NULL;
}

/* The GIL is kept throughout, so no other thread sees the collector off. */
bool mt_find_heap(void) {
    bool is_enabled = mt_take_number(mt_call_loaded("gc", "isenabled")) == 1;
    mt_take_result(mt_call_loaded("gc", "disable"));
    generation *found = find_youngest();
    if (is_enabled)
        mt_take_result(mt_call_loaded("gc", "enable"));
    if (!found)
        return false;
    youngest = found;
    /* Before CPython 3.14, a pointer to the youngest ring lies between the oldest and the frozen one. */
    const uintptr_t *after = (const uintptr_t *)(found + GENERATIONS);
    frozen = (const generation *)(after + (*after == (uintptr_t)found));
    return true;
}

typedef struct {
    const mt_objects *classes;
    mt_objects *found;
    const void *unwanted[64]; /* types known not to match; most objects are of a few types */
    size_t read;
} search;

static void look_at(search *state, const link *entry) {
    PyObject *object = (PyObject *)(entry + 1);
    const void *type = mt_type_of(object), **remembered = &state->unwanted[(uintptr_t)type / 32 % 64];
    state->read++;
    if (*remembered == type || !mt_has_references(object))
        return;
    for (size_t i = 0; mt_type_flags(type) & MT_TYPE_IS_ON_HEAP && i < state->classes->count; i++)
        if (mt_is_instance(object, state->classes->items[i])) {
            MT_PUSH(*state->found, object);
            return;
        }
    *remembered = type;
}

/* Reads a ring from its newest object back to `end`, or to its start. Lists the matches oldest first. */
static void read_newest(search *state, const link *head, const link *end, size_t most) {
    size_t first = state->found->count;
    for (const link *at = follow(head->previous); at != head && at != end && most--;
         at = follow(at->previous))
        look_at(state, at);
    PyObject **found = state->found->items;
    for (size_t last = state->found->count; first + 1 < last; first++, last--) {
        PyObject *newer = found[first];
        found[first] = found[last - 1];
        found[last - 1] = newer;
    }
}

static void read_both_ends(search *state, const generation *ring) {
    const link *at = follow(ring->head.next);
    for (size_t left = MOST_FROM_EACH_END; at != &ring->head && left > 0; at = follow(at->next), left--)
        look_at(state, at);
    read_newest(state, &ring->head, follow(at->previous), MOST_FROM_EACH_END);
}

void mt_find_young_instances(const mt_objects *classes, mt_objects *found) {
    if (!has_seen_all)
        return;
    read_newest(&(search){classes, .found = found}, &youngest->head, bookmark ? link_of(bookmark) : NULL,
                SIZE_MAX);
    move_bookmark();
}

size_t mt_find_missed_instances(const mt_objects *classes, mt_objects *found) {
    search state = {classes, .found = found};
    bool is_afresh = !atomic_exchange(&has_seen_all, true);
    if (is_afresh || frozen->head.previous != last_frozen)
        read_both_ends(&state, frozen);
    last_frozen = frozen->head.previous;
    for (int age = GENERATIONS; is_afresh && age-- > 0;)
        read_both_ends(&state, youngest + age);
    if (is_afresh)
        move_bookmark();
    return state.read;
}

bool mt_visit_heap(bool (*visit)(PyObject *object, void *argument), void *argument) {
    for (int age = 0; age <= GENERATIONS; age++) {
        const link *head = age < GENERATIONS ? &youngest[age].head : &frozen->head;
        for (const link *at = follow(head->previous); at != head; at = follow(at->previous))
            if (!visit((PyObject *)(at + 1), argument))
                return false;
    }
    return true;
}

void mt_forget_heap(void) {
    has_seen_all = false;
}

void mt_pause_collector(void) {
    if (pauses++ > 0)
        return;
    count_before_pause = youngest->count;
    youngest->count = INT_MIN / 2;
}

void mt_resume_collector(void) {
    if (--pauses == 0)
        youngest->count = count_before_pause;
}

static void reset_in_child(void) {
    while (pauses > 0)
        mt_resume_collector();
    mt_forget_heap();
}
MT_LISTEN(forked, reset_in_child);
