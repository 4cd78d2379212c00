/* What a search has reached: a tree of references, breadth first from each root, and the tensors at its ends.
 */
#pragma once

#include "base/map.h"
#include "interpose/sources/torch/labels/objects.h"
#include "interpose/stack/python.h"

/* How a link hangs from its parent. */
typedef enum { MT_EDGE_ROOT, MT_EDGE_MEMBER, MT_EDGE_GRADIENT, MT_EDGE_GRAPH } mt_edge;

typedef struct {
    PyObject *object; /* NULL for a gradient or a graph */
    uint32_t parent;  /* an earlier link; for a root, its place among the roots */
    uint8_t edge;
} mt_link;

/* Where a path starts. The texts last as long as the search. */
typedef struct {
    const char *name,
        *prefix;      /* a variable, and any module that has it; with no name, it goes by its class */
    uint32_t scope;   /* its place among the scopes, plus one */
    const char *file; /* of a global with no scope; most lead to no tensor, and need no string's id */
    uint16_t through;
    uint8_t kind;
    bool is_latest_error;
} mt_root;

/* Ids of strings, and a line. */
typedef struct {
    uint32_t file, function, line;
} mt_scope;

/* The first path to a tensor's storage. */
typedef struct {
    uint64_t address, size, viewed;
    const char *saved_by;
    uint32_t link;
    bool is_in_use;
} mt_claim;

/* Objects that are followed only once all plainer paths have been, in this order. */
typedef enum {
    MT_NOT_DEFERRED,
    MT_DEFERRED_KEEPERS,
    MT_DEFERRED_ERRORS,
    MT_DEFERRED_LARGE,
    MT_DEFERRALS
} mt_deferral;

/* A tensor whose graph has yet to be walked. With no tensor, the link's object is a node. */
typedef struct {
    const void *tensor;
    uint32_t link;
} mt_graph_start;

/* Start it with the first three set and the rest zeroed. */
typedef struct {
    int64_t cpu_deadline;
    uint64_t deadline;
    bool reads_autograd;
    bool is_cut; /* time or room ran out */

    MT_LIST(mt_link) links;
    MT_LIST(mt_root) roots;
    MT_LIST(mt_scope) scopes;
    mt_map claims;
    uint64_t bytes;

    MT_LIST(mt_graph_start) graphs;
    bool is_past_names;    /* so a tensor that is met again is only the base of a view */
    mt_objects references; /* to nodes; the search releases them */
    const char *saver;     /* the node that is being walked, if any */
    bool is_in_use;        /* the coming backward pass needs that node */

    MT_LIST(uint32_t) deferred[MT_DEFERRALS];
    mt_deferral released;
    mt_map seen, classes;
    size_t next_link, visits;
} mt_reach;

/* Whether it had not been seen. */
bool mt_see(mt_reach *reach, const PyObject *object);
bool mt_has_seen(const mt_reach *reach, const PyObject *object);

/* Counts a step of work, and is false once the search must stop. */
bool mt_may_go_on(mt_reach *reach);

/* The new link's place; UINT32_MAX if there is no room. */
uint32_t mt_add_link(mt_reach *reach, PyObject *object, uint32_t parent, mt_edge edge);

/* These pass over an object that has been seen, or that cannot lead to a tensor. */
void mt_add_root(mt_reach *reach, PyObject *object, mt_root root);
void mt_add_member(mt_reach *reach, PyObject *object, uint32_t parent);

/* Follows the references of every new link, but for those that are deferred. */
void mt_follow_links(mt_reach *reach);
void mt_follow_deferred(mt_reach *reach, mt_deferral up_to);

/* For a c10::TensorImpl. `wrapper` is its Python object, or NULL. */
void mt_claim_tensor(mt_reach *reach, const void *tensor, PyObject *wrapper, uint32_t link);

/* Calls back with each object that this one refers to, until the result is not 0. */
typedef int mt_visitor(PyObject *referent, void *argument);
void mt_traverse(PyObject *object, mt_visitor *visit, void *argument);

/* Frees all but the references. */
void mt_free_reach(mt_reach *reach);
