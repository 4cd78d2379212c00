/* The batch: what the model was fed in the call that the peak, or the fatal OOM, comes from.
 *
 * A walk sees the arguments of a model's first call. In another call, the batch is the tensor that the same
 * line made, or else one that was made for that call. Either way the call's own tensors must bear out its
 * leading sizes. */
#include "report/findings/peak_window/peak_window.h"

#include "report/query/moments/breakdown.h"
#include "report/runs/run.h"

/* So many of a call's first tensors are compared with its batch. */
enum { TENSORS_COMPARED = 256, LONGEST_LOOK_BACK = 4096 };

/* Tensors are made together if they are fewer events apart. */
enum { NEARBY = 12 };

typedef struct {
    const mt_argument *like; /* NULL if no walk saw such a tensor passed */
    uint32_t shape;
    int agreement;
    uint64_t born;
} candidate;

static const mt_shape *shape_of(const mt_peak_window *window, uint64_t id) {
    return mt_definition(window->trace->reader, MT_SHAPE, id);
}

/* By outermost module: whether it runs weights, and in a job that trains, trainable ones. */
static bool *find_models(const mt_peak_window *window, bool trains) {
    bool *is_model = mt_allocate(mt_definition_count(window->trace->reader, MT_MODULE) + 1, sizeof *is_model);
    bool has_any = false;
    for (uint64_t id = 1; id < mt_context_count(window->query); id++) {
        const mt_context *facts = window->trace->contexts[id].facts;
        const mt_module_facts *module = &window->modules[facts->module];
        bool runs = trains ? module->is_trained : module->weight != NULL;
        is_model[facts->outermost_module] |= runs;
        has_any |= runs;
    }
    /* Sharded weights, and those of a compiled model, may belong to no module that allocates. */
    for (uint64_t id = 1; id <= mt_definition_count(window->trace->reader, MT_MODULE); id++)
        is_model[id] |= !has_any && !window->modules[id].tree;
    return is_model;
}

static bool is_wanted(const mt_peak_window *window, const bool *is_model, bool trains,
                      const mt_module_call *call) {
    return is_model[call->module] &&
           (!trains ||
            (call->uses_gradients && mt_span_of(window->timeline, call->last)->phase == MT_PHASE_FORWARD));
}

/* The number of the call that has left most at the peak, from 1; or 0. */
static size_t heaviest_call(const mt_peak_window *window, const bool *is_model, bool trains) {
    size_t best = 0, current = 0;
    int64_t most = 0, bytes = 0;
    MT_EACH_ALLOCATION(allocation, window) {
        if (!mt_is_at_peak(window, allocation) || !allocation->context->facts->outermost_module ||
            !mt_is_activation(allocation))
            continue;
        size_t number = mt_calls_by(window, allocation->born);
        bytes = (number == current ? bytes : 0) + allocation->bytes;
        current = number;
        if (number && bytes > most &&
            is_wanted(window, is_model, trains, &window->query->index->calls.items[number - 1])) {
            best = number;
            most = bytes;
        }
    }
    return best;
}

/* The latest before the peak. If there is none, the first after it. */
static size_t nearest_call(const mt_peak_window *window, const bool *is_model, bool trains) {
    const mt_module_call *calls = window->query->index->calls.items;
    size_t begun = mt_calls_by(window, window->peak_at);
    for (size_t number = begun; number > 0; number--)
        if (is_wanted(window, is_model, trains, &calls[number - 1]))
            return number;
    for (size_t number = begun + 1; number <= window->query->index->calls.count && !window->died_of_oom;
         number++)
        if (is_wanted(window, is_model, trains, &calls[number - 1]))
            return number;
    return 0;
}

/* A job may call its model's parts one by one. The batch goes to the first. */
static size_t first_of_pass(const mt_peak_window *window, const bool *is_model, size_t number) {
    const mt_module_call *calls = window->query->index->calls.items;
    uint64_t since = mt_span_of(window->timeline, calls[number - 1].last)->start;
    MT_EACH(oom, window->query->facts->ooms)
        since = oom->event < calls[number - 1].start ? mt_larger(since, oom->event) : since;
    mt_keys seen = {0};
    size_t first = number;
    for (size_t each = number;
         each > 0 && number - each < LONGEST_LOOK_BACK && calls[each - 1].start >= since; each--) {
        const mt_module_call *call = &calls[each - 1];
        if (!is_model[call->module] || call->uses_gradients != calls[number - 1].uses_gradients)
            continue;
        if (!mt_is_new_key(&seen, &call->module, sizeof call->module))
            break;
        first = each;
    }
    mt_keys_free(&seen);
    return first;
}

static const mt_module_call *choose_call(const mt_peak_window *window) {
    bool trains = window->has_backward || mt_number_property(window->trace->reader, "has_optimizer", 0);
    bool *is_model = find_models(window, trains);
    size_t number = window->died_of_oom ? 0 : heaviest_call(window, is_model, trains);
    number = number ? number : nearest_call(window, is_model, trains);
    number = number && trains ? first_of_pass(window, is_model, number) : number;
    free(is_model);
    return number ? &window->query->index->calls.items[number - 1] : NULL;
}

/* The products of its first size, its first two, and so on. A matrix product folds the sizes together. */
static void add_leading_sizes(const mt_shape *shape, mt_keys *sizes) {
    uint64_t product = 1;
    for (uint64_t i = 0; i < shape->dimensions; i++) {
        product *= shape->size[i];
        mt_key_number(sizes, &product, sizeof product);
    }
}

static mt_keys sizes_in_call(const mt_peak_window *window, const mt_module_call *call) {
    mt_keys sizes = {0};
    mt_row_cursor at = mt_rows_born(&window->query->index->rows, call->start, call->last + 1);
    for (int left = TENSORS_COMPARED; left > 0 && mt_next_row(&at); left--)
        if (window->trace->contexts[at.row->context].facts->outermost_module == call->module)
            add_leading_sizes(shape_of(window, at.row->shape), &sizes);
    MT_EACH(oom, window->query->facts->ooms)
        if (oom->event > call->start && mt_calls_by(window, oom->event) == mt_calls_by(window, call->start))
            add_leading_sizes(shape_of(window, oom->shape), &sizes);
    return sizes;
}

/* 2 if the call shows its first two sizes together, 1 if it shows some other run of leading sizes. */
static int agreement_of(const mt_shape *shape, const mt_keys *sizes) {
    int agreement = 0;
    uint64_t product = 1;
    for (uint64_t i = 0; i < shape->dimensions && agreement < 2; i++) {
        product *= shape->size[i];
        if (mt_find_key(sizes, &product, sizeof product) != SIZE_MAX)
            agreement = i == 1 && shape->size[1] > 1 ? 2 : 1;
    }
    return agreement;
}

static bool is_same_line(const mt_reader *reader, const mt_context *a, const mt_context *b) {
    const mt_python_frame *first = mt_definition(reader, MT_PYTHON_FRAME, a->python),
                          *second = mt_definition(reader, MT_PYTHON_FRAME, b->python);
    return first->file == second->file && first->line == second->line;
}

static const mt_argument *argument_like(const mt_peak_window *window, const mt_module_call *call,
                                        const mt_allocation *allocation) {
    const mt_shape *own = shape_of(window, allocation->shape);
    const mt_argument *found = NULL;
    int best = 0;
    MT_EACH(argument, window->query->index->labels.arguments) {
        const mt_shape *its = shape_of(window, argument->block_shape);
        bool is_alike = its->dtype == own->dtype && its->dimensions == own->dimensions &&
                        is_same_line(window->trace->reader, window->trace->contexts[argument->context].facts,
                                     allocation->context->facts);
        /* A teacher may have been seen with the batch, and its student not. */
        int fit = 2 * (argument->block_shape == allocation->shape) + (argument->module == call->module);
        if (is_alike && fit > 0 && fit >= best) {
            found = argument;
            best = fit;
        }
    }
    return found;
}

/* Of the call before, unless that only ran a teacher or a target network on the same batch. */
static uint64_t end_of_previous(const mt_peak_window *window, const mt_module_call *call) {
    bool is_helper = call - window->query->index->calls.items > 1 && call->uses_gradients &&
                     !call[-1].uses_gradients && call[-1].module != call->module;
    return call[is_helper ? -2 : -1].last;
}

static candidate judge(const mt_peak_window *window, const mt_module_call *call, const mt_keys *sizes,
                       const mt_allocation *allocation) {
    if (mt_role_has(allocation->role, MT_IS_MODEL_STATE) || allocation->role == MT_KV_CACHE)
        return (candidate){0};
    const int64_t *elements = window->query->statistics->elements;
    candidate judged = {argument_like(window, call, allocation), .shape = allocation->shape,
                        .born = allocation->born};
    /* The model was fed a slice, as of a data set that is kept on the GPU. */
    if (judged.like && judged.like->block_shape == allocation->shape &&
        elements[judged.like->shape] != allocation->elements)
        judged.shape = judged.like->shape;
    bool is_fresh =
        allocation->role == MT_INPUTS ||
        (!allocation->context->facts->outermost_module && allocation->birth->step > 0 &&
         call > window->query->index->calls.items && allocation->born > end_of_previous(window, call) &&
         !(allocation->context->facts->flags & MT_CONTEXT_IN_BACKWARD) &&
         allocation->birth->phase != MT_PHASE_OPTIMIZER);
    if ((judged.like || is_fresh) && elements[judged.shape] > (judged.like ? 0 : 1))
        judged.agreement =
            sizes->count ? agreement_of(shape_of(window, judged.shape), sizes) : judged.like != NULL;
    return judged;
}

/* Of one argument's tensors, such as this batch and the last, the later wins a tie. */
static bool is_better(const mt_peak_window *window, candidate later, candidate best) {
    if (!later.agreement || !best.agreement)
        return later.agreement > 0;
    if (!later.like != !best.like)
        return later.like != NULL;
    /* One line may make both inputs and targets. */
    if (later.like && later.agreement == best.agreement &&
        (later.like->shape == later.shape) != (best.like->shape == best.shape) &&
        later.born < best.born + NEARBY)
        return later.like->shape == later.shape;
    const mt_shape *a = shape_of(window, later.shape), *b = shape_of(window, best.shape);
    const int64_t *elements = window->query->statistics->elements;
    bool is_same_argument = later.like && a->dtype == b->dtype && a->dimensions == b->dimensions &&
                            (later.like == best.like || later.agreement != best.agreement);
    return is_same_argument ? later.agreement >= best.agreement
                            : elements[later.shape] > elements[best.shape];
}

static uint32_t shape_fed_to(const mt_peak_window *window, mt_query *query, const mt_module_call *call) {
    mt_keys sizes = sizes_in_call(window, call);
    mt_allocations live = mt_allocations_at(query, call->start + 1);
    candidate best = {0};
    MT_EACH(allocation, live) {
        candidate each = judge(window, call, &sizes, allocation);
        best = is_better(window, each, best) ? each : best;
    }
    free(live.items);
    mt_keys_free(&sizes);
    return best.shape;
}

/* For a job with no modules: the largest input of that step. */
static uint32_t largest_input(const mt_peak_window *window) {
    const mt_allocation *largest = NULL;
    uint64_t step = mt_span_at(window->timeline, window->peak_at)->step;
    MT_EACH_ALLOCATION(allocation, window)
        if (allocation->role == MT_INPUTS && allocation->birth->step == step &&
            allocation->elements > (largest ? largest->elements : 1))
            largest = allocation;
    return largest ? largest->shape : 0;
}

/* The batch that it was making or loading may be larger than any before. */
static bool died_before_call(const mt_peak_window *window) {
    mt_phase phase = mt_span_of(window->timeline, window->peak_at)->phase;
    return window->died_of_oom && (phase == MT_PHASE_DATA || phase == MT_PHASE_SETUP);
}

static int64_t evaluation_batch(const mt_peak_window *window, mt_query *query) {
    const mt_allocation *largest = NULL;
    MT_EACH_ALLOCATION(allocation, window)
        if (allocation->birth->phase == MT_PHASE_EVAL && allocation->context->facts->outermost_module)
            largest = mt_larger_allocation(largest, allocation);
    const mt_module_call *call = largest && window->has_backward ? mt_call_of(window, largest->born) : NULL;
    mt_tensor_kind fed =
        mt_tensor_kind_of(window->trace->reader, call ? shape_fed_to(window, query, call) : 0, MT_INPUTS);
    return fed.dimensions > 1 ? (int64_t)fed.size[0] : 0;
}

void mt_find_batch(mt_query *query, mt_peak_window *window) {
    const mt_module_call *call = died_before_call(window) ? NULL : choose_call(window);
    uint32_t shape = call ? shape_fed_to(window, query, call) : window->has_calls ? 0 : largest_input(window);
    window->batch = mt_tensor_kind_of(window->trace->reader, shape, MT_INPUTS);
    window->evaluation_batch = evaluation_batch(window, query);
}
