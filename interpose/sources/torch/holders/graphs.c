#include "interpose/sources/torch/holders/graphs.h"

#include "base/text.h"
#include "interpose/sources/torch/holders/native.h"
#include "interpose/sources/torch/labels/tensors.h"

/* So many named tensors may each stand for their own part of the loss's graph. */
enum { MOST_INNER_NAMES = 64 };

typedef struct {
    PyObject *node;
    uint32_t link;
} linked_node;

typedef struct {
    mt_reach *reach;
    uint32_t link; /* that stands for the graph, from the node that is being walked on */
    MT_LIST(linked_node) waiting, named;
} graph_walk;

static PyObject *get(const PyGetSetDef *getter, PyObject *node) {
    PyObject *value = getter ? getter->get(node, getter->closure) : NULL;
    if (getter && !value)
        mt_python()->PyErr_Clear();
    return value;
}

/* A reference keeps the node's object at its address, by which it is known to have been seen. */
static void add_node(graph_walk *walk, PyObject *node) {
    if (!node || node == mt_python()->none || mt_has_seen(walk->reach, node) ||
        !MT_PUSH(walk->reach->references, node))
        return;
    mt_python()->Py_IncRef(node);
    if (mt_see(walk->reach, node))
        MT_PUSH(walk->waiting, ((linked_node){node, walk->link}));
}

/* For an object that the node owns, and that so outlives the search. */
static void follow_owned(graph_walk *walk, PyObject *object) {
    if (object && MT_PUSH(walk->reach->references, object))
        mt_add_member(walk->reach, object, walk->link);
    else
        mt_take_result(object);
}

/* A checkpoint's inputs are behind the hook that would unpack its tensors. Reading that calls nothing. */
static void follow_packed(graph_walk *walk, PyObject *saved) {
    const mt_python_api *python = mt_python();
    if (!python->_PyType_Lookup(mt_type_of(saved), MT_KEY("unpack_hook")))
        return;
    PyObject *hook = python->PyObject_GetAttrString(saved, "unpack_hook");
    if (!hook || hook == python->none) {
        mt_take_result(hook);
        return;
    }
    follow_owned(walk, hook);
    follow_owned(walk, python->PyObject_GetAttrString(saved, "data"));
}

static void follow_saved(graph_walk *walk, PyObject *saved) {
    if (!saved || !mt_is_of_type(saved, "torch._C._autograd.SavedTensor"))
        return;
    const void *tensor = mt_saved_tensor(saved);
    if (tensor)
        mt_claim_tensor(walk->reach, tensor, NULL, walk->link);
    else
        follow_packed(walk, saved);
}

static void follow_all_saved(graph_walk *walk, PyObject *node) {
    for (const void *type = mt_type_of(node); type; type = mt_pointer_at(type, MT_TYPE_BASE))
        for (const PyGetSetDef *getter = mt_pointer_at(type, MT_TYPE_GETTERS); getter && getter->name;
             getter++) {
            PyObject *value = mt_starts_with(getter->name, "_raw_saved_") ? get(getter, node) : NULL;
            follow_saved(walk, value);
            for (mt_items each = {.container = value}; mt_next_item(&each);)
                follow_saved(walk, each.value);
            mt_python()->Py_DecRef(value);
        }
}

static int visit_attribute(PyObject *referent, void *argument) {
    graph_walk *walk = argument;
    if (referent)
        mt_add_member(walk->reach, referent, walk->link);
    return 0;
}

static void follow_node(graph_walk *walk, PyObject *node) {
    const mt_python_api *python = mt_python();
    mt_reach *reach = walk->reach;
    reach->saver = mt_pointer_at(mt_type_of(node), MT_TYPE_NAME);
    follow_all_saved(walk, node);
    follow_owned(walk,
                 get(mt_node_getter(node, MT_KEY("variable")), node)); /* The leaf of an AccumulateGrad. */
    if (mt_type_flags(mt_type_of(node)) & MT_TYPE_IS_ON_HEAP)          /* A custom function's ctx. */
        mt_traverse(node, visit_attribute, walk);
    mt_follow_links(reach);
    reach->saver = NULL;

    PyObject *inner = get(mt_node_getter(node, MT_KEY("_wrapped_node")), node);
    PyObject *edges = get(mt_node_getter(node, MT_KEY("next_functions")), node);
    add_node(walk, inner);
    for (mt_items each = {.container = edges}; mt_next_item(&each);) {
        mt_items edge = {.container = each.value};
        if (mt_next_item(&edge))
            add_node(walk, edge.value);
    }
    python->Py_DecRef(inner);
    python->Py_DecRef(edges);
}

/* What lies behind a recurrent state is held by that state, which outlives the loss. */
static void list_named_nodes(graph_walk *walk, const void *loss) {
    mt_reach *reach = walk->reach;
    for (size_t i = 0; i < reach->graphs.count && i < MOST_INNER_NAMES; i++) {
        mt_graph_start start = reach->graphs.items[i];
        PyObject *node = start.tensor && start.tensor != loss ? mt_node_of_tensor(start.tensor) : NULL;
        if (node && MT_PUSH(reach->references, node))
            MT_PUSH(walk->named, ((linked_node){node, start.link}));
        else
            mt_take_result(node);
    }
}

static uint32_t link_of(const graph_walk *walk, linked_node next) {
    MT_EACH(named, walk->named)
        if (named->node == next.node)
            return mt_add_link(walk->reach, NULL, named->link, MT_EDGE_GRAPH);
    return next.link;
}

static void walk_graph(mt_reach *reach, mt_graph_start start) {
    graph_walk walk = {.reach = reach};
    if (start.tensor) {
        PyObject *node = mt_node_of_tensor(start.tensor);
        add_node(&walk, node);
        mt_take_result(node);
    } else {
        MT_PUSH(walk.waiting, ((linked_node){.node = reach->links.items[start.link].object}));
    }
    if (walk.waiting.count > 0)
        walk.waiting.items[0].link = mt_add_link(reach, NULL, start.link, MT_EDGE_GRAPH);
    if (reach->is_in_use)
        list_named_nodes(&walk, start.tensor);
    for (size_t i = 0; i < walk.waiting.count && mt_may_go_on(reach); i++) {
        walk.link = link_of(&walk, walk.waiting.items[i]);
        if (walk.link == UINT32_MAX)
            break;
        follow_node(&walk, walk.waiting.items[i].node);
    }
    MT_FREE(walk.waiting);
    MT_FREE(walk.named);
}

static void walk_graph_in_use(mt_reach *reach, PyObject *wrapper) {
    const void *tensor = mt_is_tensor(wrapper) ? mt_native_tensor(wrapper) : NULL;
    for (size_t i = 0; tensor && i < reach->graphs.count; i++) {
        if (reach->graphs.items[i].tensor != tensor)
            continue;
        reach->is_in_use = true;
        mt_claim_tensor(reach, tensor, NULL, reach->graphs.items[i].link);
        walk_graph(reach, reach->graphs.items[i]);
        reach->is_in_use = false;
        return;
    }
}

void mt_walk_graphs(mt_reach *reach, PyObject *gradients) {
    walk_graph_in_use(reach, gradients);
    for (mt_items each = {.container = gradients}; mt_may_go_on(reach) && mt_next_item(&each);)
        walk_graph_in_use(reach, each.value);
    for (size_t i = 0; i < reach->graphs.count && mt_may_go_on(reach); i++)
        walk_graph(reach, reach->graphs.items[i]);
    reach->graphs.count = 0;
}
