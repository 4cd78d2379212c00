#include "interpose/sources/torch/holders/roots.h"

#include "base/text.h"
#include "interpose/runtime/recorder.h"

#include <ctype.h>

enum { LONGEST_NAME = 48, DEEPEST_CONTEXT = 16 };

const char *mt_name_in(PyObject *key) {
    const char *text = mt_text_in(key), *end = text;
    while (end && (isalnum((unsigned char)*end) || *end == '_'))
        end++;
    return end > text && !*end && end - text <= LONGEST_NAME ? text : NULL;
}

static bool is_users_file(const char *file) {
    return file && !strstr(file, "-packages/") && !strstr(file, "/lib/python3") &&
           !strstr(file, "/lib64/python3") && !mt_starts_with(file, "<frozen ") && !strstr(file, "/memtrace");
}

mt_scope mt_scope_of(const mt_frame_facts *frame) {
    return (mt_scope){mt_define_string(frame->file), mt_define_string(frame->function), frame->line};
}

static PyObject *main_namespace(void) {
    return mt_attributes(mt_item_named(mt_python()->PyImport_GetModuleDict(), "__main__"));
}

static bool is_notebook(PyObject *namespace) {
    return mt_item(namespace, MT_KEY("_oh")) && mt_item(namespace, MT_KEY("get_ipython"));
}

static bool is_numbered_output(const char *name) {
    return name[0] == '_' && name[1] && name[1 + strspn(name + 1, "0123456789")] == '\0';
}

static bool is_output(const char *name) {
    return is_numbered_output(name) || name[strspn(name, "_")] == '\0' || strcmp(name, "Out") == 0 ||
           strcmp(name, "_oh") == 0;
}

/* These lead to the shell, and so to everything. */
static bool is_shells(const char *name) {
    return strcmp(name, "get_ipython") == 0 || strcmp(name, "exit") == 0 || strcmp(name, "quit") == 0 ||
           strcmp(name, "open") == 0;
}

static uint32_t add_scope(mt_reach *reach, mt_scope scope) {
    return MT_PUSH(reach->scopes, scope) ? (uint32_t)reach->scopes.count : 0;
}

static void search_namespace(mt_reach *reach, PyObject *namespace, mt_root like) {
    bool has_outputs = is_notebook(namespace);
    for (mt_items each = {.container = namespace}; mt_next_item(&each);) {
        like.name = mt_name_in(each.key);
        if (like.name && !(has_outputs && (is_output(like.name) || is_shells(like.name))))
            mt_add_root(reach, each.value, like);
    }
    mt_follow_links(reach);
}

static void search_frame(mt_reach *reach, const mt_live_frame *frame, const mt_frame_facts *facts,
                         bool of_user) {
    mt_root root = {.scope = add_scope(reach, mt_scope_of(facts)), .kind = MT_HELD_BY_VARIABLE};
    if (of_user && strcmp(facts->function, "<module>") == 0)
        search_namespace(reach, facts->globals, root);
    mt_see(reach, facts->globals);
    mt_objects names = {0};
    mt_list_local_names(facts->code, &names);
    for (size_t i = 0; i < names.count; i++) {
        root.name = mt_name_in(names.items[i]);
        mt_add_root(reach, mt_python_local(frame, i), root);
    }
    MT_FREE(names);
    mt_follow_links(reach);
}

static void search_thread(mt_reach *reach, const void *thread, bool of_user) {
    const mt_live_frame *frames[MT_DEEPEST_STACK];
    for (size_t depth = mt_list_frames_of(thread, frames); depth-- > 0 && !reach->is_cut;) {
        mt_frame_facts facts;
        if (mt_read_frame(frames[depth], &facts) && is_users_file(facts.file) == of_user)
            search_frame(reach, frames[depth], &facts, of_user);
    }
}

static mt_root global_of(PyObject *namespace) {
    return (mt_root){.file = mt_text_in(mt_item(namespace, MT_KEY("__file__"))), .kind = MT_HELD_BY_VARIABLE};
}

void mt_search_frames(mt_reach *reach, const void *caller, bool of_user) {
    const mt_python_api *python = mt_python();
    search_thread(reach, caller, of_user);
    for (const void *thread = python->PyInterpreterState_ThreadHead(python->PyInterpreterState_Main());
         thread && python->layout->unlinks_frames_first; thread = python->PyThreadState_Next(thread))
        if (thread != caller)
            search_thread(reach, thread, of_user);
    if (of_user)
        search_namespace(reach, main_namespace(), global_of(main_namespace()));
}

void mt_search_notebook(mt_reach *reach) {
    PyObject *namespace = main_namespace();
    if (!is_notebook(namespace))
        return;
    search_namespace(reach, namespace, global_of(namespace));
    for (int numbered = 1; numbered >= 0; numbered--) {
        for (mt_items each = {.container = namespace}; mt_next_item(&each);) {
            mt_root root = {mt_name_in(each.key), .through = MT_THROUGH_NOTEBOOK_OUTPUT,
                            .kind = MT_HELD_BY_VARIABLE};
            if (root.name && (numbered ? is_numbered_output(root.name) : is_output(root.name)))
                mt_add_root(reach, each.value, root);
        }
        mt_follow_links(reach);
    }
}

static PyObject *namespace_of(PyObject *module) {
    return mt_is_instance(module, mt_python()->module_type) ? mt_attributes(module) : NULL;
}

void mt_search_modules(mt_reach *reach, bool of_user) {
    for (mt_items each = {.container = mt_python()->PyImport_GetModuleDict()};
         !reach->is_cut && mt_next_item(&each);) {
        PyObject *namespace = namespace_of(each.value);
        mt_root root = global_of(namespace);
        root.prefix = mt_text_in(each.key);
        if (namespace && root.prefix && is_users_file(root.file) == of_user)
            search_namespace(reach, namespace, root);
    }
}

/* An exception's context was being handled when it was raised. */
static void add_error(mt_reach *reach, PyObject *error, mt_root root, const char *name_of_context) {
    for (int depth = 0;
         error && depth < DEEPEST_CONTEXT && mt_type_flags(mt_type_of(error)) & MT_TYPE_IS_EXCEPTION;
         depth++) {
        size_t link = reach->links.count;
        mt_add_root(reach, error, root);
        PyObject *traceback = mt_python()->PyException_GetTraceback(error);
        if (traceback && reach->links.count > link) /* A debugger or a logger may have it too. */
            mt_add_member(reach, traceback, (uint32_t)link);
        mt_python()->Py_DecRef(traceback);
        root = (mt_root){name_of_context, .through = MT_THROUGH_HANDLER, .kind = MT_HELD_BY_EXCEPTION};
        error = mt_python()->PyException_GetContext(error);
        mt_python()->Py_DecRef(error);
    }
}

void mt_prepare_roots(mt_reach *reach, const void *caller) {
    const mt_python_api *python = mt_python();
    for (mt_items each = {.container = python->PyImport_GetModuleDict()}; mt_next_item(&each);)
        mt_see(reach, namespace_of(each.value));
    for (const void *item = mt_pointer_at(caller, python->layout->thread_handled); item;
         item = mt_pointer_at(item, python->layout->handled_previous))
        add_error(reach, (PyObject *)mt_pointer_at(item, python->layout->handled_error),
                  (mt_root){"sys.exception()", .through = MT_THROUGH_HANDLER, .kind = MT_HELD_BY_EXCEPTION,
                            .is_latest_error = reach->roots.count == 0},
                  "sys.exception().__context__");
    add_error(
        reach, mt_loaded("sys", "last_value"),
        (mt_root){"sys.last_value", .kind = MT_HELD_BY_EXCEPTION, .is_latest_error = reach->roots.count == 0},
        "sys.last_value.__context__");
}
