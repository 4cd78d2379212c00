#include "report/snapshots/stacks.h"

#include <fnmatch.h>

/* What one frame may be, beside the traits of a stack that it gives by being anywhere in it. */
enum {
    STACK_TRAITS = 0xffff,
    IS_NATIVE = 1 << 16,
    IS_NOISE = 1 << 17,
    IS_VIRTUAL = 1 << 18,     /* the virtual GPU's, which runs operators in Python on any thread */
    STARTS_ENGINE = 1 << 19,  /* if it is outermost */
    BUILDS_WEIGHTS = 1 << 20, /* if it is innermost */
    PASSES_CALL_ON = 1 << 21,
};

static const struct {
    const char *file, *function; /* patterns */
    uint32_t traits;
    const char *optimizer;
} python_signs[] = {
    {"*torch/nn/modules/module.py", "*_call_impl", MT_STACK_IN_MODULE, NULL},
    {"*torch/nn/modules/module.py", "_apply", MT_STACK_MAKES_WEIGHTS, NULL},
    {"*torch/nn/modules/*.py", "__init__", BUILDS_WEIGHTS, NULL},
    {"*transformers/modeling_utils.py", "_load_state_dict_into_meta_model", MT_STACK_MAKES_WEIGHTS, NULL},
    {"*transformers/core_model_loading.py", "_materialize_copy", MT_STACK_MAKES_WEIGHTS, NULL},
    {"*accelerate/utils/modeling.py", "set_module_tensor_to_device", MT_STACK_MAKES_WEIGHTS, NULL},
    {"*torch/autograd/__init__.py", "backward", MT_STACK_CALLS_BACKWARD, NULL},
    {"*torch/autograd/__init__.py", "grad", MT_STACK_CALLS_BACKWARD, NULL},
    {"*torch/autograd/graph.py", "_engine_run_backward", MT_STACK_IN_ENGINE, NULL},
    {"*torch/autograd/function.py", "apply*", STARTS_ENGINE, NULL},
    {"*torch/utils/checkpoint.py", "unpack_hook", STARTS_ENGINE, NULL},
    {"*torch/optim/optimizer.py", "wrapper", MT_STACK_IN_OPTIMIZER, NULL},
    {"*torch/optim/*.py", "_init_group", MT_STACK_MAKES_STATE, NULL},
    {"*bitsandbytes/optim/optimizer.py", "init_state", MT_STACK_MAKES_STATE, NULL},
    {"*torch/optim/adam.py", "step", MT_STACK_IN_OPTIMIZER, "Adam"},
    {"*torch/optim/adamw.py", "step", MT_STACK_IN_OPTIMIZER, "AdamW"},
    {"*torch/optim/sgd.py", "step", MT_STACK_IN_OPTIMIZER, "SGD"},
    {"*/threading.py", "_bootstrap", MT_STACK_IN_THREAD, NULL},
    {"*/memtrace_vgpu/*", "*", IS_VIRTUAL | PASSES_CALL_ON, NULL},
    {"*torch/utils/_device.py", "*", PASSES_CALL_ON, NULL},
    {"*torch/_ops.py", "*", PASSES_CALL_ON, NULL},
};

static const struct {
    const char *part;
    uint32_t traits;
} native_signs[] = {
    {"torch::autograd::Engine::evaluate_function", MT_STACK_IN_ENGINE},
    {"torch::autograd::Engine::thread_main", MT_STACK_IN_ENGINE},
    {"CUDABlas", MT_STACK_IN_LIBRARY},
    {"Reducer::initialize_buckets", MT_STACK_IN_LIBRARY},
    {"torch::unwind::", IS_NOISE},
    {"CapturedTraceback::gather", IS_NOISE},
    {"gather_with_cpp", IS_NOISE},
};

typedef struct {
    uint64_t key;
    uint32_t traits;
    bool is_studied;
    const char *optimizer;
    uint64_t file, function; /* ids; of a native frame, the first is its library's */
} frame_facts;

typedef struct {
    uint64_t key;
    mt_stack_facts facts;
} known_stack;

/* A snapshot mixes both kinds, and marks neither. Python's files need not end in .py. */
static bool is_native(const char *file, const char *function, uint64_t line) {
    static const char *const files[] = {"",
                                        "[?][?]",
                                        "*.so",
                                        "*.so.[0-9]*",
                                        "*.[chS]",
                                        "*.cc",
                                        "*.[ch]pp",
                                        "*.cu",
                                        "*.cuh",
                                        "*.inc",
                                        "*/python",
                                        "*/python[0-9]",
                                        "*/python3.[0-9]",
                                        "*/python3.[0-9][0-9]"};
    if (mt_ends_with(file, ".py"))
        return false;
    for (size_t i = 0; i < sizeof files / sizeof *files; i++)
        if (fnmatch(files[i], file, 0) == 0)
            return true;
    return line == 0 || strstr(function, "::");
}

static frame_facts *study_frame(mt_stacks_cache *cache, const mt_snapshot_frame *frame) {
    uint64_t key = (uint64_t)(frame - cache->snapshot->frames.items) + 1;
    frame_facts *facts = mt_checked(mt_map_enter(&cache->frames, key, sizeof *facts));
    if (facts->is_studied)
        return facts;
    facts->is_studied = true;
    const char *file = mt_snapshot_text(cache->snapshot, frame->file),
               *function = mt_snapshot_text(cache->snapshot, frame->function);
    if (is_native(file, function, frame->line)) {
        facts->traits = IS_NATIVE | MT_STACK_HAS_NATIVE | (strcmp(function, "??") == 0 ? IS_NOISE : 0);
        for (size_t i = 0; i < sizeof native_signs / sizeof *native_signs; i++)
            facts->traits |= strstr(function, native_signs[i].part) ? native_signs[i].traits : 0;
        return facts;
    }
    for (size_t i = 0; i < sizeof python_signs / sizeof *python_signs; i++)
        if (fnmatch(python_signs[i].function, function, 0) == 0 &&
            fnmatch(python_signs[i].file, file, 0) == 0) {
            facts->traits |= python_signs[i].traits;
            facts->optimizer = python_signs[i].optimizer;
        }
    return facts;
}

static const mt_snapshot_frame *frame_at(const mt_stacks_cache *cache, uint32_t stack, uint32_t place) {
    return MT_MEMBER(cache->snapshot, frames, MT_OF_FRAMES, cache->snapshot->stacks.items[stack], place);
}

static mt_stack_facts read_stack(mt_stacks_cache *cache, uint32_t stack) {
    mt_stack_facts facts = {.is_studied = true};
    uint32_t traits = 0, outermost = 0, innermost = 0;
    for (uint32_t place = cache->snapshot->stacks.items[stack].count; place-- > 0;) {
        const mt_snapshot_frame *frame = frame_at(cache, stack, place);
        const frame_facts *own = study_frame(cache, frame);
        traits |= own->traits;
        if (own->traits & IS_NATIVE)
            continue;
        if (!facts.root) {
            facts.root = ((uint64_t)frame->file << 32 | frame->function) + 1;
            outermost = own->traits;
        }
        if (!(traits & MT_STACK_IN_MODULE))
            facts.call = facts.call * UINT64_C(0x9e3779b97f4a7c15) + own->key;
        innermost = own->traits & PASSES_CALL_ON ? innermost : own->traits;
        facts.optimizer = own->optimizer ? own->optimizer : facts.optimizer;
    }
    traits |= outermost & STARTS_ENGINE ? MT_STACK_IN_ENGINE : 0;
    traits |= innermost & BUILDS_WEIGHTS ? MT_STACK_MAKES_WEIGHTS : 0;
    if (stack != MT_NO_STACK && !(traits & MT_STACK_HAS_NATIVE) && (!facts.root || outermost & IS_VIRTUAL))
        traits |= MT_STACK_LACKS_PYTHON;
    if (traits & (MT_STACK_IN_MODULE | MT_STACK_CALLS_BACKWARD))
        traits &= ~(uint32_t)MT_STACK_IN_OPTIMIZER;
    facts.traits = traits & STACK_TRAITS;
    return facts;
}

static mt_stack_facts *facts_of(mt_stacks_cache *cache, uint32_t stack) {
    known_stack *known = mt_checked(mt_map_enter(&cache->stacks, stack + UINT64_C(1), sizeof *known));
    if (!known->facts.is_studied)
        known->facts = read_stack(cache, stack);
    return &known->facts;
}

mt_stack_facts mt_study_stack(mt_stacks_cache *cache, uint32_t stack) {
    return *facts_of(cache, stack);
}

static const frame_facts *define_frame(mt_stacks_cache *cache, const mt_snapshot_frame *frame) {
    frame_facts *facts = study_frame(cache, frame);
    if (facts->file)
        return facts;
    facts->file = mt_output_string(cache->out, mt_snapshot_text(cache->snapshot, frame->file));
    facts->function = mt_output_string(cache->out, mt_snapshot_text(cache->snapshot, frame->function));
    if (facts->traits & IS_NATIVE)
        facts->file = mt_output_definition(
            cache->out, (mt_record){MT_LIBRARY, .library = {facts->file, .function = facts->function}});
    return facts;
}

/* Of the native frames it keeps those that the innermost Python frame called, and in a backward pass all, for
 * their autograd node. */
static void define_frames(mt_stacks_cache *cache, uint32_t stack, mt_stack_facts *facts) {
    for (uint32_t place = cache->snapshot->stacks.items[stack].count; place-- > 0;) {
        const mt_snapshot_frame *frame = frame_at(cache, stack, place);
        const frame_facts *own = define_frame(cache, frame);
        if (own->traits & IS_NATIVE) {
            if (!(own->traits & IS_NOISE))
                facts->native = (uint32_t)mt_output_definition(
                    cache->out,
                    (mt_record){MT_NATIVE_FRAME, .native_frame = {facts->native, .library = own->file}});
            continue;
        }
        facts->native = facts->traits & MT_STACK_IN_ENGINE ? facts->native : 0;
        facts->python = (uint32_t)mt_output_definition(
            cache->out, (mt_record){MT_PYTHON_FRAME,
                                    .python_frame = {facts->python, own->file, own->function, frame->line}});
        if (own->traits & MT_STACK_CALLS_BACKWARD && !facts->backward_caller)
            facts->backward_caller = facts->python;
    }
}

mt_stack_facts mt_define_stack(mt_stacks_cache *cache, uint32_t stack) {
    mt_stack_facts *facts = facts_of(cache, stack);
    if (!facts->is_defined)
        define_frames(cache, stack, facts);
    facts->is_defined = true;
    return *facts;
}

void mt_stacks_cache_free(mt_stacks_cache *cache) {
    free(cache->stacks.slots);
    free(cache->frames.slots);
}
