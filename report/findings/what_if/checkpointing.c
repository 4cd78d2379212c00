/* A checkpointed layer keeps only its input. What else it saved is freed as it returns, and made again once
 * the backward pass reaches it. */
#include "report/findings/what_if/advice.h"

#include "report/query/modules.h"

/* One call of one layer. */
typedef struct {
    const char *name;
    const mt_allocation *first, *last, *output;
    int64_t saved;
    uint64_t first_use, last_use; /* when backward freed the first and last tensor that it saved, or 0 */
} layer_call;

typedef MT_LIST(layer_call) layer_calls;

/* A UNet of diffusers checkpoints only these parts of its blocks. */
static const char *part_of_unet(const char *name) {
    const char *part = name ? strstr(name, "transformer_blocks.") : NULL;
    part = part || !name ? part : strstr(name, "resnets.");
    const char *number = part ? strchr(part, '.') + 1 : NULL;
    return number ? mt_format("%.*s", (int)(number + strcspn(number, ".") - name), name) : NULL;
}

static size_t count_layers(const mt_peak_window *window) {
    mt_keys layers = {0};
    MT_EACH_ALLOCATION(allocation, window)
        if (mt_is_weight_of_model(window, allocation) && window->modules[allocation->module].layer)
            mt_key_number(&layers, (const void *)&window->modules[allocation->module].layer, sizeof(char *));
    size_t count = layers.count;
    mt_keys_free(&layers);
    return count;
}

static bool is_in_compiled_layer(const mt_peak_window *window, const mt_allocation *allocation) {
    return allocation->context->is_compiled && allocation->birth->phase == MT_PHASE_FORWARD &&
           !window->modules[allocation->context->facts->module].layer;
}

/* Compiled code may show no layers. Each is then taken to make an equal run of its pass's tensors. */
typedef struct {
    const mt_span *span;
    size_t layers, count, seen;
} compiled_pass;

static const char *compiled_layer(const mt_peak_window *window, compiled_pass *pass,
                                  const mt_allocation *allocation) {
    if (pass->span != allocation->birth) {
        *pass = (compiled_pass){allocation->birth, .layers = pass->layers};
        for (const mt_allocation *each = allocation;
             each <= MT_LAST(window->allocations) && each->birth == pass->span; each++)
            pass->count += is_in_compiled_layer(window, each);
    }
    return pass->layers > 1 && pass->count ? mt_format("%zu", pass->seen++ * pass->layers / pass->count)
                                           : NULL;
}

static layer_calls list_calls(const mt_peak_window *window) {
    bool is_unet = mt_has_run(window, "diffusers/models/unets/");
    compiled_pass compiled = {.layers = count_layers(window)};
    layer_calls calls = {0};
    layer_call *open = NULL;
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_module_facts *module = &window->modules[allocation->context->facts->module];
        const char *name = is_in_compiled_layer(window, allocation)
                               ? compiled_layer(window, &compiled, allocation)
                           : is_unet ? part_of_unet(module->name)
                                     : module->layer;
        bool is_in_pass = allocation->context->facts->module &&
                          allocation->birth->phase == MT_PHASE_FORWARD && !allocation->is_unused_graph;
        open = is_in_pass ? open : NULL;
        if (!is_in_pass || !name) /* A layer may call a module that all layers share, and then go on. */
            continue;
        if (!open || open->name != name || open->first->birth != allocation->birth) {
            open = MT_APPEND(calls);
            *open = (layer_call){.name = name, .first = allocation};
        }
        open->last = allocation;
    }
    return calls;
}

static bool is_saved(const layer_call *call, const mt_allocation *allocation) {
    return mt_is_activation(allocation) && allocation != call->output;
}

static void examine(const mt_peak_window *window, layer_call *call) {
    /* The output need not be the last allocation: the last operator may also make a few statistics, as a norm
     * does. */
    call->output = call->last;
    for (const mt_allocation *allocation = call->last;
         allocation >= call->first &&
         allocation->context->facts->python == call->last->context->facts->python;
         allocation--)
        if (allocation->bytes / 16 > call->output->bytes)
            call->output = allocation;
    for (const mt_allocation *allocation = call->first; allocation <= call->last; allocation++) {
        uint64_t died = allocation->died;
        if (!is_saved(call, allocation))
            continue;
        call->saved += allocation->bytes;
        if (died != MT_NEVER && mt_span_of(window->timeline, died) == allocation->birth + 1 &&
            allocation->birth[1].phase == MT_PHASE_BACKWARD) {
            call->first_use = call->first_use && call->first_use < died ? call->first_use : died;
            call->last_use = mt_larger(call->last_use, died);
        }
    }
}

/* The event at which the backward pass reaches the call, having freed what later calls saved. */
static uint64_t reached_at(const mt_peak_window *window, const layer_call *call, const layer_call *next) {
    if (next && next->first->birth == call->first->birth && next->last_use &&
        next->last_use < call->first_use)
        return next->last_use;
    uint64_t reached = call->first->birth->end;
    const mt_allocation *end = window->allocations.items + window->allocations.count;
    for (const mt_allocation *allocation = call->last + 1;
         allocation < end && allocation->birth == call->first->birth; allocation++)
        if (allocation->until > reached && allocation->until < call->first_use)
            reached = allocation->until;
    return reached;
}

static void checkpoint(mt_what_if *what_if, const layer_call *call, const layer_call *previous,
                       const layer_call *next) {
    uint64_t reached = call->last_use ? reached_at(what_if->window, call, next) : MT_NEVER;
    for (const mt_allocation *allocation = call->first; allocation <= call->last; allocation++) {
        if (!is_saved(call, allocation))
            continue;
        /* Autocast keeps its copies of the weights until the forward pass is over. */
        uint64_t freed = allocation->is_weight_cast ? allocation->birth->end : call->last->born + 1;
        mt_try_freeing_at(what_if, allocation, mt_smaller(freed, allocation->until));
        mt_try_adding(what_if, reached, mt_smaller(allocation->until, call->last_use), allocation->bytes);
    }
    /* A layer that ends in an activation function saves its own output, and so makes that again too. */
    const mt_module_facts *maker = &what_if->window->modules[call->output->module];
    if (call->last_use && call->output->until > call->last_use && maker->name != call->name && !maker->weight)
        mt_try_adding(what_if, reached, call->first_use, call->output->bytes);
    uint64_t needed_until = call->last_use ? call->last_use : call->first->birth->end;
    if (previous && previous->first->birth == call->first->birth && previous->output->until < needed_until)
        mt_try_freeing_at(what_if, previous->output, needed_until);
}

bool mt_has_checkpoints(const mt_peak_window *window) {
    MT_EACH_ALLOCATION(allocation, window)
        if (allocation->context->is_checkpointed)
            return true;
    return false;
}

/* Those that save anything. Free the items. */
static layer_calls examine_calls(const mt_peak_window *window, bool *saves_any) {
    layer_calls calls = list_calls(window);
    MT_EACH(call, calls) {
        examine(window, call);
        *saves_any |= call->saved > 0;
    }
    return calls;
}

void mt_try_checkpointing(mt_what_if *what_if) {
    layer_calls calls = examine_calls(what_if->window, &(bool){0});
    for (size_t i = 0; i < calls.count; i++)
        if (calls.items[i].saved > 0)
            checkpoint(what_if, &calls.items[i], i > 0 ? &calls.items[i - 1] : NULL,
                       i + 1 < calls.count ? &calls.items[i + 1] : NULL);
    free(calls.items);
}

/* Such a layer may be followed by one that works in place. That allocates nothing, so no trace shows it, and
 * it fails under a checkpoint of its own. */
static bool is_lone_operator(const mt_peak_window *window, const layer_call *call) {
    uint64_t module = call->first->context->facts->module;
    const char *class = mt_class_of(window->trace->reader, module);
    return window->modules[module].name == call->name &&
           (strstr(class, "Conv") || strstr(class, "BatchNorm"));
}

/* The figure is for every list of layers, so each is named. */
const char *mt_checkpointing_words(const mt_peak_window *window) {
    if (mt_has_terms(window, "checkpointing", false))
        return "Turn on gradient checkpointing";
    layer_calls calls = examine_calls(window, &(bool){0});
    mt_keys seen = {0};
    const char *patterns = "", *exception = "";
    MT_EACH(call, calls) {
        exception = is_lone_operator(window, call) ? ", except any with inplace=True" : exception;
        const char *pattern = mt_module_pattern(call->name);
        pattern = pattern == call->name ? "the model's layers" : pattern;
        if (call->saved > 0 && mt_is_new_key(&seen, pattern, strlen(pattern)))
            patterns = mt_listed(patterns, pattern);
    }
    mt_keys_free(&seen);
    free(calls.items);
    return mt_format("Checkpoint each of %s%s", patterns, exception);
}

mt_advice mt_advise_checkpointing(const mt_peak_window *window, const char *action) {
    bool saves_any = false;
    free(examine_calls(window, &saves_any).items);
    if (!saves_any)
        return (mt_advice){0};
    mt_what_if what_if = mt_begin_what_if(window);
    mt_try_checkpointing(&what_if);
    /* With an action of the caller's, the framework's setting is on already. */
    mt_advice advice = mt_advice_from(&what_if, action ? "" : "checkpointing",
                                      action ? action : mt_checkpointing_words(window));
    advice.kind = "checkpointing";
    return advice;
}
