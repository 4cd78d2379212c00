#include "interpose/sources/torch/holders/members.h"

#include "base/text.h"
#include "interpose/sources/torch/holders/roots.h"
#include "trace/records.h"

enum { MEMBER_IS_OBJECT = 6, MOST_NAMES = 1 << 14 };

typedef struct {
    PyObject *member;
    const char *name;
} named_member;

static void add_name(mt_members *members, const PyObject *member, const char *name) {
    named_member *entry = name && members->names.count < MOST_NAMES
                              ? mt_map_enter_densely(&members->names, (uintptr_t)member, sizeof *entry)
                              : NULL;
    if (entry && !entry->name)
        entry->name = name;
}

static void add_keys(mt_members *members, PyObject *attributes) {
    for (mt_items each = {.container = attributes}; mt_is_dict(attributes) && mt_next_item(&each);)
        add_name(members, each.value, mt_name_in(each.key));
}

static void add_slots(mt_members *members, const PyObject *object) {
    for (const void *type = mt_type_of(object); type; type = mt_pointer_at(type, MT_TYPE_BASE))
        for (const PyMemberDef *slot = mt_pointer_at(type, MT_TYPE_MEMBERS); slot && slot->name; slot++)
            if (slot->type == MT_MEMBER_IS_SLOT || slot->type == MEMBER_IS_OBJECT)
                add_name(members, mt_pointer_at(object, (size_t)slot->offset), slot->name);
}

static void add_locals(mt_members *members, const mt_live_frame *frame) {
    mt_objects names = {0};
    if (mt_read_frame(frame, &members->frame))
        mt_list_local_names(members->frame.code, &names);
    for (size_t i = 0; i < names.count; i++)
        add_name(members, mt_python_local(frame, i), mt_name_in(names.items[i]));
    MT_FREE(names);
}

static void add_free_variables(mt_members *members, PyObject *function) {
    const mt_python_api *python = mt_python();
    PyObject *code = python->PyObject_GetAttrString(function, "__code__");
    PyObject *names = code ? python->PyObject_GetAttrString(code, "co_freevars") : NULL;
    for (mt_items name = {.container = names}, cell = {.container = members->object};
         mt_next_item(&name) && mt_next_item(&cell);)
        add_name(members, cell.value, mt_name_in(name.value));
    mt_take_result(names);
    mt_take_result(code);
}

/* A dictionary's keys are the user's data. So are the attributes of one that makes its keys attributes too,
 * unless its class names them, as transformers' outputs do. */
static PyObject *named_attributes(PyObject *object) {
    bool is_declared = mt_python()->_PyType_Lookup(mt_type_of(object), MT_KEY("__dataclass_fields__"));
    return mt_is_dict(object) && !is_declared ? NULL : mt_attributes(object);
}

void mt_read_members(mt_members *members, PyObject *object, mt_standing standing, PyObject *owner) {
    mt_free_members(members);
    members->object = object;
    members->standing = standing;
    if (standing == MT_ATTRIBUTES) {
        add_keys(members, object);
    } else if (standing == MT_CELLS) {
        add_free_variables(members, owner);
    } else if (mt_is_of_type(object, "frame")) {
        add_locals(members, mt_frame_in_object(object));
    } else if (!mt_is_of_type(object, "traceback")) {
        add_keys(members, named_attributes(object));
        add_slots(members, object);
    }
}

static bool is_any(const char *name, const char *const *names) {
    while (*names && strcmp(name, *names) != 0)
        names++;
    return *names;
}

static mt_step step_by_name(const mt_members *members, const PyObject *member, const char *name) {
    if (mt_is_of_type(members->object, "frame"))
        return (mt_step){name, .is_local = true};
    if (mt_is_dict(member) &&
        is_any(name, (const char *const[]){"_modules", "_parameters", "_buffers", NULL}))
        return (mt_step){.text = "", .standing = MT_ATTRIBUTES};
    if (mt_is_of_type(members->object, "function") && strcmp(name, "__closure__") == 0)
        return (mt_step){.text = ".<closure>", .through = MT_THROUGH_CLOSURE, .standing = MT_CELLS};
    return (mt_step){name, .through = mt_ends_with(name, "_hooks") ? MT_THROUGH_HOOK : 0};
}

static mt_step step_into_deque(PyObject *deque) {
    ssize_t maxlen = mt_take_number(mt_python()->PyObject_GetAttrString(deque, "maxlen"));
    if (maxlen <= 0)
        return (mt_step){.text = "[*]", .through = MT_THROUGH_COLLECTION};
    return (mt_step){.text = "[*]",
                     .through = MT_THROUGH_COLLECTION | MT_THROUGH_BOUNDED,
                     .length = (uintptr_t)mt_pointer_at(deque, MT_CONTAINER_LENGTH),
                     .maxlen = (uint64_t)maxlen};
}

mt_step mt_step_to(const mt_members *members, PyObject *member) {
    PyObject *object = members->object;
    const char *type = mt_pointer_at(mt_type_of(object), MT_TYPE_NAME);
    const named_member *named = mt_map_find(&members->names, (uintptr_t)member, sizeof *named);
    if (named)
        return step_by_name(members, member, named->name);
    if (members->standing != MT_ORDINARY)
        return (mt_step){.name = "*"};
    if (mt_is_dict(member) && member == named_attributes(object))
        return (mt_step){.text = "", .standing = MT_ATTRIBUTES};
    if (strcmp(type, "collections.deque") == 0)
        return step_into_deque(object);
    if (mt_is_container(object) || is_any(type, (const char *const[]){"set", "frozenset", NULL}))
        return (mt_step){.text = "[*]", .through = MT_THROUGH_COLLECTION};
    if (is_any(type, (const char *const[]){"cell", "traceback", "frame", "numpy.ndarray", NULL}))
        return (mt_step){.text = ""};
    if (mt_is_of_type(member, "traceback"))
        return (mt_step){.name = "__traceback__"};
    return (mt_step){.name = strcmp(type, "function") == 0 ? "__defaults__" : NULL};
}

void mt_free_members(mt_members *members) {
    MT_FREE_MAP(members->names, named_member);
    members->names = (mt_map){0};
}
