#include "report/query/timelines/call_tree.h"

#include "report/query/symbols/frames.h"
#include "report/query/symbols/sites.h"
#include "report/query/symbols/symbols.h"

static uint32_t add_call(mt_tree_builder *builder, uint32_t caller, mt_frame frame, mt_frame_kind kind,
                         bool is_native) {
    mt_call_tree *tree = builder->tree;
    mt_stack_frame *known = MT_ROW(tree->frames, builder->frame_keys, frame);
    *known = (mt_stack_frame){frame, kind, is_native};
    mt_tree_call call = {caller, (uint32_t)(known - tree->frames.items) + 1};
    mt_tree_call *added = MT_ROW(tree->calls, builder->call_keys, call);
    *added = call;
    return (uint32_t)(added - tree->calls.items) + 1;
}

/* PyTorch's template arguments run to thousands of characters. */
static const char *without_templates(const char *name) {
    if (!strchr(name, '<') || strstr(name, "operator<"))
        return name;
    char *shorter = mt_allocate(strlen(name) + 1, 1), *out = shorter;
    for (int depth = 0; *name; name++) {
        bool closes = *name == '>' && depth > 0;
        depth += (*name == '<') - closes;
        if (depth == 0 && !closes)
            *out++ = *name;
    }
    const char *interned = mt_intern(shorter);
    free(shorter);
    return interned;
}

static const mt_frames *symbols_of(mt_tree_builder *builder, const mt_native_frame *frame) {
    const uint64_t key[] = {frame->library, frame->offset};
    mt_frames *frames = MT_ROW(builder->symbols, builder->symbol_keys, key);
    if (frames->count == 0) {
        mt_symbolise(builder->reader, frame, frames);
        MT_EACH(each, *frames)
            each->function = each->function ? without_templates(each->function) : NULL;
    }
    return frames;
}

/* Under Python, only the calls that its innermost frame made. */
static uint32_t add_native_calls(mt_tree_builder *builder, uint32_t stack, uint64_t innermost) {
    MT_LIST(const mt_native_frame *) callers = {0};
    for (uint64_t id = innermost; id;) {
        const mt_native_frame *frame = mt_definition(builder->reader, MT_NATIVE_FRAME, id);
        if (stack && mt_is_interpreter(mt_library_of(builder->reader, frame)))
            break;
        *MT_APPEND(callers) = frame;
        id = frame->caller;
    }
    for (size_t i = callers.count; i-- > 0;) {
        const char *library = mt_library_of(builder->reader, callers.items[i]);
        const mt_frames *frames = symbols_of(builder, callers.items[i]);
        for (size_t inlined = frames->count; inlined-- > 0;) {
            bool is_plumbing = mt_is_native_plumbing(&frames->items[inlined], library);
            stack = add_call(builder, stack, frames->items[inlined],
                             is_plumbing ? MT_PLUMBING_FRAME : MT_OWN_FRAME, true);
        }
    }
    free(callers.items);
    return stack;
}

static uint32_t build_stack(mt_tree_builder *builder, const mt_context *context) {
    if (context->flags & MT_CONTEXT_BEFORE_ATTACH)
        return add_call(builder, 0, (mt_frame){.function = mt_name_of_older(builder->reader)}, MT_OWN_FRAME,
                        false);
    const char *torch_folder = mt_property(builder->reader, "torch_folder");
    const mt_context outer = mt_without_virtual_kernel(builder->reader, context);
    mt_frames python = mt_python_stack_of(builder->reader, &outer);
    uint32_t stack = 0;
    for (size_t i = python.count; i-- > 0;) {
        bool is_plumbing = mt_is_python_plumbing(&python.items[i], torch_folder);
        stack =
            add_call(builder, stack, python.items[i], is_plumbing ? MT_PLUMBING_FRAME : MT_OWN_FRAME, false);
    }
    free(python.items);
    /* With frames of its own, it is a hook or a recomputation, which the node says nothing of. */
    const char *node = stack && !outer.python ? mt_node_of(builder->reader, context) : NULL;
    if (node)
        stack = add_call(builder, stack, (mt_frame){.function = node}, MT_NODE_FRAME, false);
    return builder->with_native || !stack ? add_native_calls(builder, stack, context->native) : stack;
}

uint32_t mt_add_stack(mt_tree_builder *builder, const mt_context *context) {
    const uint64_t key[] = {context->python, context->backward_caller, context->native,
                            context->flags & MT_CONTEXT_BEFORE_ATTACH};
    uint32_t *stack = MT_ROW(builder->stacks, builder->stack_keys, key);
    if (!*stack)
        *stack = build_stack(builder, context);
    return *stack;
}

void mt_tree_builder_free(mt_tree_builder *builder) {
    MT_EACH(frames, builder->symbols)
        free(frames->items);
    free(builder->symbols.items);
    free(builder->stacks.items);
    mt_keys_free(&builder->frame_keys);
    mt_keys_free(&builder->call_keys);
    mt_keys_free(&builder->stack_keys);
    mt_keys_free(&builder->symbol_keys);
}
