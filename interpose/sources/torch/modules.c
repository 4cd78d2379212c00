#include "interpose/sources/torch/modules.h"

#include "base/map.h"
#include "base/scope.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/library.h"
#include "interpose/sources/torch/safe_points.h"
#include "interpose/stack/native.h"

#include <pthread.h>

typedef struct {
    uint64_t address;
    const void *type; /* NULL once forgotten */
    uint32_t id;
    uint32_t generation : 31;
    uint32_t was_seen : 1; /* it has been named or called */
} known_module;

/* The thread that trains a module. Kept only for one that was an outermost call with gradients on. */
typedef struct {
    uint64_t address, thread;
} trainer;

typedef struct {
    mt_call_place first; /* of its first allocation */
    uint32_t first_operator;
} outermost_call;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mt_map modules, trainers;
static _Atomic uintptr_t deaths;
static MT_THREAD_LOCAL outermost_call current;

bool mt_is_module_call(const char *file, const char *function) {
    return strcmp(function, "_wrapped_call_impl") == 0 && mt_is_torch_file(file, "/nn/modules/module.py");
}
MT_LISTEN(marks_frame, mt_is_module_call);

static void forget_trainer(uint64_t address) {
    trainer *known = mt_map_find(&trainers, address, sizeof *known);
    if (known)
        mt_map_remove(&trainers, known, sizeof *known);
}

/* Modules that are made at each step reuse addresses, and mt_define then reuses their ids. A module that
 * is being named gets a fresh id from mt_redefine. */
static known_module *find_or_define(const PyObject *module, uint32_t (*define)(const mt_record *definition)) {
    known_module *found = mt_map_enter(&modules, (uintptr_t)module, sizeof *found);
    if (found && found->type != mt_type_of(module)) {
        found->type = mt_type_of(module);
        found->was_seen = false;
        forget_trainer(found->address);
        uint32_t class_name = mt_define_string(mt_pointer_at(found->type, MT_TYPE_NAME));
        found->id = define(
            &(mt_record){.type = MT_MODULE, .module = {class_name, found->address, found->generation}});
    }
    return found;
}

static uint32_t id_of(const PyObject *module) {
    MT_LOCK(&lock);
    const known_module *known = find_or_define(module, mt_define);
    return known ? known->id : 0;
}

static uint32_t module_of_frame(mt_cache *seen, const mt_live_frame *frame) {
    const PyObject *module = mt_python_local(frame, 0);
    if (!module)
        return 0;
    const uintptr_t key[] = {(uintptr_t)module, (uintptr_t)mt_type_of(module), deaths};
    const mt_cached *found = mt_cache_find(seen, key, sizeof key);
    if (found)
        return found->id;
    uint32_t id = id_of(module);
    mt_cache_remember(seen, key, sizeof key, (mt_cached){.id = id});
    return id;
}

void mt_identify_modules(const mt_python_stack *stack, mt_context *context) {
    static MT_THREAD_LOCAL mt_cache innermost, outermost;
    context->module = module_of_frame(&innermost, stack->innermost_marked);
    context->outermost_module = module_of_frame(&outermost, stack->outermost_marked);
}

uint32_t mt_name_module(const PyObject *module, const char *name) {
    uint32_t text = mt_redefine(&(mt_record){.type = MT_STRING, .string = {name, strlen(name)}});
    pthread_mutex_lock(&lock);
    known_module *known = find_or_define(module, mt_redefine);
    uint32_t id = known ? known->id : 0;
    if (known)
        known->was_seen = true;
    pthread_mutex_unlock(&lock);
    if (id && text)
        mt_redefine(&(mt_record){.type = MT_MODULE_NAME, .module_name = {id, text}});
    return id;
}

uint32_t mt_trainer_of_module(const PyObject *module) {
    MT_LOCK(&lock);
    const trainer *known = mt_map_find(&trainers, (uintptr_t)module, sizeof *known);
    return known ? (uint32_t)known->thread : 0;
}

/* Returns whether the module is new: neither named nor called before. */
static bool note_call(const PyObject *module, const mt_context *context) {
    MT_LOCK(&lock);
    known_module *known = find_or_define(module, mt_define);
    bool is_new_module = known && !known->was_seen;
    if (known)
        known->was_seen = true;
    trainer *by = context->flags & MT_CONTEXT_GRAD_ENABLED
                      ? mt_map_enter(&trainers, (uintptr_t)module, sizeof *by)
                      : NULL;
    if (by && by->thread != context->thread)
        by->thread = by->thread ? MT_SEVERAL_THREADS : context->thread;
    return is_new_module;
}

void mt_forget_module(uintptr_t address) {
    MT_LOCK(&lock);
    known_module *known = mt_map_find(&modules, address, sizeof *known);
    if (known) {
        known->type = NULL;
        known->generation++;
        deaths++;
        mt_address_reuses++;
    }
    forget_trainer(address);
}

void mt_end_module_call(void) {
    current.first.outermost_module = 0;
}

mt_call_place mt_call_place_of(const mt_context *context, const mt_python_stack *stack) {
    return (mt_call_place){
        (uint32_t)context->outermost_module, stack->outside_marked,    (uint32_t)context->python,
        (uint32_t)context->module,           (uint16_t)context->flags, (uint16_t)context->device};
}

static bool may_be_same_call(const mt_call_place *place) {
    return place->outermost_module == current.first.outermost_module &&
           place->call_site == current.first.call_site;
}

/* Nothing tells us of a call's entry. A new one shows as another module, another calling line, or the
 * call's first allocation coming round again. */
MT_QUICK bool mt_is_within_module_call(const mt_call_place *place) {
    return place->outermost_module
               ? may_be_same_call(place) && memcmp(place, &current.first, sizeof *place) != 0
               : !current.first.outermost_module;
}

void mt_follow_module_calls(const mt_context *context, const mt_python_stack *stack) {
    const mt_call_place place = mt_call_place_of(context, stack);
    if (!place.outermost_module)
        mt_end_module_call();
    if (mt_is_within_module_call(&place))
        return;
    /* The interpreter's own frames are left out, since they change as it specialises a call. Those beyond
     * them count, since an operator may have a kernel in Python. */
    uint32_t operator_digest =
        mt_digest_stack_without((uint32_t)context->native, mt_python()->PyCode_Addr2Line);
    if (may_be_same_call(&place) && operator_digest != current.first_operator)
        return;
    current = (outermost_call){place, operator_digest};
    mt_emit_mark(context->device == MT_HOST_DEVICE ? MT_MARK_HOST_MODULE_CALL : MT_MARK_MODULE_CALL);
    bool is_new_module = note_call(mt_python_local(stack->outermost_marked, 0), context);
    mt_on_module_call(is_new_module, context->flags & MT_CONTEXT_GRAD_ENABLED);
}

static void reset_in_child(void) {
    lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    modules = trainers = (mt_map){0};
    mt_end_module_call();
}
MT_LISTEN(forked, reset_in_child);
