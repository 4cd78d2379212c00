#include "interpose/sources/torch/holders/paths.h"

#include "base/hash.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/holders/members.h"
#include "interpose/sources/torch/holders/roots.h"
#include "interpose/sources/torch/labels/registry.h"

#include <ctype.h>
#include <stdio.h>

/* Past either, a path ends early. */
enum { LONGEST_PATH = 160, MOST_PATHS = 1 << 14 };

/* The first index of a path is folded, and later ones if they number more than a block's few parts. */
enum { MOST_UNFOLDED = 8 };

/* It has no padding, since it is hashed whole. */
typedef struct {
    char text[LONGEST_PATH];
    const void *owner, *collector; /* classes: of the last instance, and of the one that has a collection */
    uint64_t length, maxlen;       /* of the first deque that has a maxlen */
    mt_scope scope;
    uint32_t running; /* the same path as it was before the latest error unwound its frame, or 0 */
    uint16_t variable_length, through;
    uint8_t kind, standing;
    bool is_final, is_latest_error;
} path;

typedef struct {
    uint64_t hash, number;
} known_path;

typedef struct {
    const mt_reach *reach;
    MT_LIST(path) paths; /* numbered from 1 */
    mt_map known;
    uint32_t *of_link, *ids;
    mt_members members;
} naming;

/* 0 if there is no room. */
static uint32_t number_of(naming *state, const path *added) {
    known_path *known =
        mt_map_enter_densely(&state->known, XXH3_64bits(added, sizeof *added) | 1, sizeof *known);
    if (known && !known->number && state->paths.count < MOST_PATHS && MT_PUSH(state->paths, *added))
        known->number = state->paths.count;
    return known ? (uint32_t)known->number : 0;
}

static void append(path *to, const char *before, const char *text, const char *after) {
    char part[LONGEST_PATH];
    size_t length = strlen(to->text),
           added = (size_t)snprintf(part, sizeof part, "%s%s%s", before, text, after);
    /* A linked list would repeat its step without end. */
    bool repeats = *before == '.' && isalpha((unsigned char)*text) && length > added &&
                   strcmp(to->text + length - added, part) == 0;
    to->is_final |= length + added >= sizeof to->text;
    if (!to->is_final && !repeats)
        memcpy(to->text + length, part, added);
}

static const char *class_name_of(const PyObject *object) {
    const char *name = mt_pointer_at(mt_type_of(object), MT_TYPE_NAME), *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static path path_of_root(const mt_reach *reach, const mt_root *root, const PyObject *object) {
    path found = {.through = root->through, .kind = root->kind, .is_latest_error = root->is_latest_error};
    if (root->scope)
        found.scope = reach->scopes.items[root->scope - 1];
    else if (root->file)
        found.scope = (mt_scope){mt_define_string(root->file), mt_define_string("<module>"), 0};
    if (root->prefix)
        append(&found, "", root->prefix, ".");
    if (!root->name)
        append(&found, "<", class_name_of(object), ">");
    else if (root->through & MT_THROUGH_NOTEBOOK_OUTPUT && isdigit((unsigned char)root->name[1]))
        append(&found, "Out[", root->name + 1, "]");
    else
        append(&found, "", root->name, "");
    found.variable_length = root->name ? (uint16_t)strlen(found.text) : 0;
    return found;
}

static void take_step(path *to, const mt_members *members, mt_step step) {
    bool is_index = step.name && isdigit((unsigned char)*step.name);
    if (is_index && (!strstr(to->text, ".*") || members->names.count > MOST_UNFOLDED))
        step.name = "*";
    if (step.is_local)
        append(to, ".<", members->frame.function + (*members->frame.function == '<'),
               *members->frame.function == '<' ? "" : ">");
    if (step.name || step.text)
        append(to, step.name ? "." : "", step.name ? step.name : step.text, "");
    else
        append(to, ".<", class_name_of(members->object), ">");
    to->collector = step.through & MT_THROUGH_COLLECTION && to->owner ? to->owner : to->collector;
    if (!to->maxlen) {
        to->length = step.length;
        to->maxlen = step.maxlen;
    }
    to->through |= step.through;
    to->standing = step.standing;
}

static void note_object(path *to, const PyObject *object) {
    if (to->is_final || !object)
        return;
    to->through |= (mt_is_instance(object, mt_module_class()) ? MT_THROUGH_MODULE : 0) |
                   (mt_is_instance(object, mt_optimizer_class()) ? MT_THROUGH_OPTIMIZER : 0);
    if (mt_type_flags(mt_type_of(object)) & MT_TYPE_IS_ON_HEAP && !mt_is_container(object) && !to->collector)
        to->owner = mt_type_of(object);
    if (to->kind == MT_HELD_BY_VARIABLE &&
        (mt_type_flags(mt_type_of(object)) & MT_TYPE_IS_EXCEPTION || mt_is_of_type(object, "traceback")))
        to->kind = MT_HELD_BY_EXCEPTION;
}

static path extended(naming *state, path to, const mt_link *link) {
    const mt_link *parent = &state->reach->links.items[link->parent];
    if (to.is_final)
        return to;
    if (link->edge == MT_EDGE_GRADIENT) {
        append(&to, ".", "grad", "");
        to.through |= MT_THROUGH_GRADIENT;
    } else if (link->edge == MT_EDGE_GRAPH) {
        append(&to, ".", "grad_fn", "");
        to.kind = to.kind == MT_HELD_BY_VARIABLE ? MT_HELD_BY_GRAPH : to.kind;
        to.is_final = true;
    } else if (mt_is_of_type(parent->object, MT_FUNCTION_CACHE_TYPE) &&
               !mt_is_of_type(link->object, "function")) {
        to.through |= MT_THROUGH_FUNCTION_CACHE;
        to.is_final = true;
    } else {
        if (state->members.object != parent->object)
            mt_read_members(&state->members, parent->object, to.standing,
                            parent->edge == MT_EDGE_ROOT ? NULL
                                                         : state->reach->links.items[parent->parent].object);
        take_step(&to, &state->members, mt_step_to(&state->members, link->object));
    }
    note_object(&to, link->object);
    return to;
}

/* The path that a frame's variable had while that frame ran; 0 if the link is not from a frame. */
static uint32_t number_of_local(naming *state, const mt_link *link) {
    bool is_member = link->edge == MT_EDGE_MEMBER &&
                     state->members.object == state->reach->links.items[link->parent].object;
    mt_step step = is_member ? mt_step_to(&state->members, link->object) : (mt_step){0};
    if (!step.is_local)
        return 0;
    path local = path_of_root(state->reach, &(mt_root){step.name, .kind = MT_HELD_BY_VARIABLE}, link->object);
    local.scope = mt_scope_of(&state->members.frame);
    note_object(&local, link->object);
    return number_of(state, &local);
}

static uint32_t number_of_link(naming *state, const mt_link *link) {
    if (link->edge == MT_EDGE_ROOT) {
        path root = path_of_root(state->reach, &state->reach->roots.items[link->parent], link->object);
        note_object(&root, link->object);
        return number_of(state, &root);
    }
    uint32_t above = state->of_link[link->parent];
    if (!above || above > state->paths.count)
        return 0;
    path own = extended(state, state->paths.items[above - 1], link);
    if (own.running) {
        path running = extended(state, state->paths.items[own.running - 1], link);
        own.running = number_of(state, &running);
    } else if (own.is_latest_error) {
        own.running = number_of_local(state, link);
    }
    uint32_t number = number_of(state, &own);
    if (number)
        return number;
    state->paths.items[above - 1].is_final = true;
    return above;
}

static uint32_t qualified_name(const void *class) {
    const char *module = class ? mt_text_in(mt_item((PyObject *)mt_pointer_at(class, MT_TYPE_ATTRIBUTES),
                                                    MT_KEY("__module__")))
                               : NULL;
    char name[LONGEST_PATH];
    if (!module)
        return 0;
    snprintf(name, sizeof name, "%s.%s", module, (const char *)mt_pointer_at(class, MT_TYPE_NAME));
    return mt_define_string(name);
}

static uint32_t id_of(naming *state, uint32_t number) {
    if (!number || number > state->paths.count || state->ids[number])
        return state->ids[number];
    const path *own = &state->paths.items[number - 1];
    uint32_t running = id_of(state, own->running);
    return state->ids[number] = mt_define(
               &(mt_record){.type = MT_HOLDER,
                            .holder = {mt_define_string(own->text), own->variable_length, own->kind,
                                       own->through, own->scope.file, own->scope.function, own->scope.line,
                                       running, qualified_name(own->collector), own->length, own->maxlen}});
}

/* A link comes after its parent, so one pass each way marks and then names those that lead to a tensor. */
static void name_links(naming *state) {
    const mt_reach *reach = state->reach;
    MT_EACH_SLOT(mt_claim, claim, reach->claims)
        if (claim->address)
            state->of_link[claim->link] = 1;
    for (size_t i = reach->links.count; i-- > 0;)
        if (state->of_link[i] && reach->links.items[i].edge != MT_EDGE_ROOT)
            state->of_link[reach->links.items[i].parent] = 1;
    for (size_t i = 0; i < reach->links.count; i++)
        if (state->of_link[i])
            state->of_link[i] = number_of_link(state, &reach->links.items[i]);
}

static void emit_claims(naming *state) {
    MT_EACH_SLOT(mt_claim, claim, state->reach->claims) {
        uint32_t holder = claim->address ? id_of(state, state->of_link[claim->link]) : 0;
        if (holder)
            mt_emit(&(mt_record){.type = MT_HELD,
                                 .held = {claim->address, holder,
                                          claim->saved_by ? mt_define_string(claim->saved_by) : 0,
                                          claim->is_in_use, claim->size - claim->viewed}});
    }
}

void mt_emit_holders(mt_reach *reach) {
    naming state = {reach, .of_link = calloc(reach->links.count + 1, sizeof(uint32_t)),
                    .ids = calloc(MOST_PATHS + 1, sizeof(uint32_t))};
    if (state.of_link && state.ids) {
        name_links(&state);
        emit_claims(&state);
    }
    mt_free_members(&state.members);
    MT_FREE(state.paths);
    MT_FREE_MAP(state.known, known_path);
    mt_free_pages(state.of_link, state.of_link ? reach->links.count * sizeof *state.of_link : 0);
    free(state.ids);
}
