#include "interpose/sources/torch/holders/reach.h"

#include "base/clock.h"
#include "interpose/sources/torch/holders/native.h"
#include "interpose/sources/torch/labels/gradients.h"
#include "interpose/sources/torch/labels/registry.h"
#include "interpose/sources/torch/labels/tensors.h"

/* These bound the search's own memory, at about 60 MiB. */
enum { MOST_LINKS = 1 << 21, MOST_CLAIMS = 1 << 17 };

/* A container with more items is likely a dataset, and is read only if its first few lead to a tensor. */
enum { LARGE_CONTAINER = 20000, PROBED_OBJECTS = 512, PROBED_DEPTH = 4 };

enum { VISITS_BETWEEN_CLOCKS = 1024, BLOCK_ROUNDING = 512, ARRAY_BASE = 48 };

/* Objects lie 16 bytes apart at least, and close together, so a bit for each takes little room. */
typedef struct {
    uint64_t page, bits[4];
} seen_page;

typedef enum { PLAIN = 1, TENSOR, NODE, KEEPER, ERROR, ARRAY, CLASS, NAMESPACE } object_class;

typedef struct {
    uint64_t type, class;
} known_type;

bool mt_has_seen(const mt_reach *reach, const PyObject *object) {
    uintptr_t unit = (uintptr_t)object >> 4;
    const seen_page *page = mt_map_find(&reach->seen, unit >> 8, sizeof *page);
    return page && page->bits[unit >> 6 & 3] >> (unit & 63) & 1;
}

bool mt_see(mt_reach *reach, const PyObject *object) {
    uintptr_t unit = (uintptr_t)object >> 4;
    seen_page *page = mt_map_enter_densely(&reach->seen, unit >> 8, sizeof *page);
    reach->is_cut |= object && !page;
    if (!page || page->bits[unit >> 6 & 3] >> (unit & 63) & 1)
        return false;
    page->bits[unit >> 6 & 3] |= UINT64_C(1) << (unit & 63);
    return true;
}

bool mt_may_go_on(mt_reach *reach) {
    if (++reach->visits % VISITS_BETWEEN_CLOCKS == 0 &&
        (mt_clock(CLOCK_THREAD_CPUTIME_ID) > reach->cpu_deadline || mt_microseconds() > reach->deadline))
        reach->is_cut = true;
    return !reach->is_cut;
}

static object_class classify(const PyObject *object) {
    unsigned long flags = mt_type_flags(mt_type_of(object));
    if (flags & MT_TYPE_IS_TYPE)
        return CLASS;
    if (flags & MT_TYPE_IS_EXCEPTION || mt_is_of_type(object, "traceback"))
        return ERROR;
    if (mt_is_tensor(object))
        return TENSOR;
    if (mt_is_instance(object, mt_python()->module_type))
        return NAMESPACE;
    if (mt_is_instance(object, mt_optimizer_class()) || mt_is_of_type(object, MT_FUNCTION_CACHE_TYPE))
        return KEEPER;
    return mt_node_getter(object, MT_KEY("next_functions")) ? NODE
           : mt_is_of_type(object, "numpy.ndarray")         ? ARRAY
                                                            : PLAIN;
}

static object_class class_of(mt_reach *reach, const PyObject *object) {
    known_type *known = mt_map_enter_densely(&reach->classes, (uintptr_t)mt_type_of(object), sizeof *known);
    if (known && !known->class)
        known->class = classify(object);
    return known ? (object_class)known->class : NAMESPACE;
}

uint32_t mt_add_link(mt_reach *reach, PyObject *object, uint32_t parent, mt_edge edge) {
    if (reach->links.count < MOST_LINKS && MT_PUSH(reach->links, (mt_link){object, parent, edge}))
        return (uint32_t)reach->links.count - 1;
    reach->is_cut = true;
    return UINT32_MAX;
}

/* An array that .numpy() made has its tensor as its base, though the collector does not track it. */
static bool may_lead_to_tensor(PyObject *object, object_class class) {
    return class == ARRAY ? mt_pointer_at(object, ARRAY_BASE) != NULL
                          : class != NAMESPACE && mt_python()->PyObject_GC_IsTracked(object);
}

void mt_add_root(mt_reach *reach, PyObject *object, mt_root root) {
    if (object && mt_may_go_on(reach) && may_lead_to_tensor(object, class_of(reach, object)) &&
        mt_see(reach, object) && MT_PUSH(reach->roots, root))
        mt_add_link(reach, object, (uint32_t)reach->roots.count - 1, MT_EDGE_ROOT);
}

/* Every instance refers to its class, which is better named by the variable that has it. */
void mt_add_member(mt_reach *reach, PyObject *object, uint32_t parent) {
    object_class class = class_of(reach, object);
    if (class != CLASS && may_lead_to_tensor(object, class) && mt_see(reach, object))
        mt_add_link(reach, object, parent, MT_EDGE_MEMBER);
}

void mt_traverse(PyObject *object, mt_visitor *visit, void *argument) {
    int (*traverse)(PyObject *, mt_visitor *, void *) = mt_pointer_at(mt_type_of(object), MT_TYPE_TRAVERSE);
    if (traverse && mt_python()->PyObject_GC_IsTracked(object))
        traverse(object, visit, argument);
}

void mt_claim_tensor(mt_reach *reach, const void *tensor, PyObject *wrapper, uint32_t link) {
    mt_native_storage storage = mt_storage_of(tensor);
    mt_claim *claim = reach->claims.count < MOST_CLAIMS
                          ? mt_map_enter_densely(&reach->claims, storage.address, sizeof *claim)
                          : NULL;
    if (!claim)
        return;
    bool is_new = !claim->size;
    if (is_new) {
        *claim = (mt_claim){storage.address, storage.size, .link = link};
        reach->bytes += (storage.size + BLOCK_ROUNDING - 1) / BLOCK_ROUNDING * BLOCK_ROUNDING;
    }
    if (claim->viewed < claim->size && (is_new || (wrapper && !reach->is_past_names)))
        claim->viewed =
            mt_smaller(claim->size, claim->viewed + (wrapper ? mt_bytes_in_view(wrapper) : claim->size));
    claim->saved_by = claim->saved_by ? claim->saved_by : reach->saver;
    claim->is_in_use |= reach->is_in_use;
}

static void follow_tensor(mt_reach *reach, PyObject *wrapper, uint32_t link) {
    const void *tensor = mt_native_tensor(wrapper);
    if (!tensor)
        return;
    mt_claim_tensor(reach, tensor, wrapper, link);
    if (!reach->reads_autograd)
        return;
    if (mt_has_graph(tensor))
        MT_PUSH(reach->graphs, (mt_graph_start){tensor, link});
    const void *gradient = mt_is_gradient_being_set(wrapper) ? NULL : mt_native_gradient(tensor);
    uint32_t below = gradient ? mt_add_link(reach, NULL, link, MT_EDGE_GRADIENT) : UINT32_MAX;
    if (below == UINT32_MAX)
        return;
    mt_claim_tensor(reach, gradient, NULL, below);
    if (mt_has_graph(gradient))
        MT_PUSH(reach->graphs, (mt_graph_start){gradient, below});
}

typedef struct {
    mt_reach *reach;
    uint32_t parent;
    bool is_tensor;
} expansion;

/* A tensor's own node is walked as its graph. */
static int visit_member(PyObject *referent, void *argument) {
    const expansion *of = argument;
    if (referent && !(of->is_tensor && class_of(of->reach, referent) == NODE))
        mt_add_member(of->reach, referent, of->parent);
    return !mt_may_go_on(of->reach);
}

static void expand(mt_reach *reach, uint32_t link) {
    PyObject *object = reach->links.items[link].object;
    object_class class = class_of(reach, object);
    if (class == TENSOR)
        follow_tensor(reach, object, link);
    else if (class == ARRAY)
        mt_add_member(reach, (PyObject *)mt_pointer_at(object, ARRAY_BASE), link);
    else if (class == NODE && reach->reads_autograd && !reach->saver)
        MT_PUSH(reach->graphs, (mt_graph_start){NULL, link});
    mt_traverse(object, visit_member, &(expansion){reach, link, class == TENSOR});
}

typedef struct {
    mt_reach *reach;
    int depth, left;
    bool has_tensor;
} probe;

static int visit_in_probe(PyObject *referent, void *argument) {
    probe *state = argument;
    object_class class = referent ? class_of(state->reach, referent) : NAMESPACE;
    state->has_tensor |= class == TENSOR || (class == ARRAY && may_lead_to_tensor(referent, class));
    if (class == PLAIN && state->depth < PROBED_DEPTH && !mt_has_seen(state->reach, referent)) {
        state->depth++;
        mt_traverse(referent, visit_in_probe, state);
        state->depth--;
    }
    return state->has_tensor || --state->left <= 0;
}

static mt_deferral deferral_of(mt_reach *reach, PyObject *object) {
    object_class class = class_of(reach, object);
    if (class == KEEPER || class == ERROR)
        return class == KEEPER ? MT_DEFERRED_KEEPERS : MT_DEFERRED_ERRORS;
    if (!mt_is_container(object) || (size_t)mt_pointer_at(object, MT_CONTAINER_LENGTH) <= LARGE_CONTAINER)
        return MT_NOT_DEFERRED;
    probe state = {reach, .left = PROBED_OBJECTS};
    mt_traverse(object, visit_in_probe, &state);
    return state.has_tensor ? MT_DEFERRED_LARGE : MT_DEFERRALS;
}

void mt_follow_links(mt_reach *reach) {
    while (reach->next_link < reach->links.count && !reach->is_cut) {
        uint32_t link = (uint32_t)reach->next_link++;
        PyObject *object = reach->links.items[link].object;
        if (!object)
            continue;
        mt_deferral deferral = deferral_of(reach, object);
        if (deferral <= reach->released)
            expand(reach, link);
        else if (deferral < MT_DEFERRALS)
            MT_PUSH(reach->deferred[deferral], link);
    }
}

void mt_follow_deferred(mt_reach *reach, mt_deferral up_to) {
    mt_follow_links(reach);
    while (reach->released < up_to) {
        reach->released++;
        for (size_t i = 0; i < reach->deferred[reach->released].count && !reach->is_cut; i++) {
            expand(reach, reach->deferred[reach->released].items[i]);
            mt_follow_links(reach);
        }
    }
}

void mt_free_reach(mt_reach *reach) {
    MT_FREE(reach->links);
    MT_FREE(reach->roots);
    MT_FREE(reach->scopes);
    MT_FREE(reach->graphs);
    for (mt_deferral deferral = 0; deferral < MT_DEFERRALS; deferral++)
        MT_FREE(reach->deferred[deferral]);
    MT_FREE_MAP(reach->claims, mt_claim);
    MT_FREE_MAP(reach->seen, seen_page);
    MT_FREE_MAP(reach->classes, known_type);
}
