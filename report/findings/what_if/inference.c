/* Cures for calls that keep no graph. */
#include "report/findings/what_if/advice.h"

#include "report/query/modules.h"

/* A larger batch is cut into this many slices. */
enum { MOST_SLICES = 64, TILES = 16 };

static uint64_t first_dimension(const mt_peak_window *window, const mt_allocation *allocation) {
    const mt_shape *shape = mt_definition(window->trace->reader, MT_SHAPE, allocation->shape);
    return shape->dimensions > 1 ? shape->size[0] : 0;
}

/* A linear layer folds the batch and the length into one, so the batch is the least first dimension of which
 * the example's is a multiple. */
static uint64_t batch_of_call(const mt_peak_window *window, const mt_allocation *example) {
    uint64_t batch = first_dimension(window, example), call = mt_calls_by(window, example->born);
    MT_EACH_ALLOCATION(allocation, window) {
        uint64_t size = first_dimension(window, allocation);
        if (allocation->follows_batch && allocation->context->facts->module && size && batch % size == 0 &&
            allocation->elements >= example->elements / MOST_SLICES &&
            mt_calls_by(window, allocation->born) == call)
            batch = size;
    }
    return batch;
}

/* A convolution looks only at its neighbourhood, so an image can be cut up. */
static mt_advice advise_tiles(const mt_peak_window *window, const mt_allocation *example, bool is_vae) {
    if (is_vae)
        return mt_advice_in_words(
            "tiling", "Call vae.enable_tiling(), so that it works on a part of the image at a time.");
    uint64_t model = example->context->facts->outermost_module;
    bool convolves = false;
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_allocation *weight = window->modules[allocation->module].weight;
        if (!allocation->follows_batch || allocation->context->facts->outermost_module != model)
            continue;
        convolves |= weight && mt_kind_of_allocation(window, weight).dimensions >= 4;
        mt_try_size(&what_if, allocation, allocation->bytes / TILES);
    }
    mt_advice advice = mt_advice_from(
        &what_if, "tiling",
        mt_format("Run it on %d overlapping tiles of the image, one at a time, and join the results", TILES));
    return model && convolves ? advice : (mt_advice){0};
}

static bool has_batch_norm(const mt_peak_window *window, uint64_t model) {
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_context *facts = allocation->context->facts;
        if (facts->outermost_module == model &&
            strstr(mt_class_of(window->trace->reader, facts->module), "BatchNorm"))
            return true;
    }
    return false;
}

mt_advice mt_advise_slices(const mt_peak_window *window, const mt_allocation *example) {
    uint64_t model = example->context->facts->outermost_module,
             batch = model ? batch_of_call(window, example) : 0;
    bool is_vae = mt_is_made_under(window, example, "diffusers/models/autoencoders/", "");
    if (batch < 2)
        return advise_tiles(window, example, is_vae);
    uint64_t slice = (batch + MOST_SLICES - 1) / MOST_SLICES;
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window) {
        const mt_module_call *call = mt_call_of(window, allocation->born);
        if (allocation->follows_batch && allocation->context->facts->outermost_module == model && call &&
            allocation->born != call->last && allocation->role != MT_ACTIVATIONS)
            mt_try_size(&what_if, allocation, allocation->bytes / (int64_t)batch * (int64_t)slice);
    }
    mt_advice advice = mt_advice_from(
        &what_if, "slices",
        is_vae
            ? "Call vae.enable_slicing(), so that it works on one image at a time"
            : mt_format("Make that call on %s at a time, as with .split(%" PRIu64 "), and join the results%s",
                        slice == 1 ? "one sample" : mt_format("%" PRIu64 " samples", slice), slice,
                        has_batch_norm(window, model)
                            ? ", in eval mode, since BatchNorm would otherwise see each part alone"
                            : ""));
    advice.setting = is_vae ? "vae.enable_slicing()" : NULL;
    return advice;
}

mt_advice mt_advise_narrower_model(const mt_peak_window *window, const mt_gpu *gpu) {
    const mt_allocation *largest = NULL;
    MT_EACH_ALLOCATION(allocation, window)
        if (mt_is_weights(allocation->role) && mt_is_at_peak(window, allocation))
            largest = mt_larger_allocation(largest, allocation);
    if (!largest || mt_is_cpu(gpu) || (largest->width != 4 && largest->width != 2))
        return (mt_advice){0};
    mt_what_if what_if = mt_begin_what_if(window);
    MT_EACH_ALLOCATION(allocation, window) {
        bool is_weight = mt_is_weights(allocation->role);
        if (allocation->is_weight_cast && largest->width == 4)
            mt_try_size(&what_if, allocation, 0);
        else if (allocation->width == largest->width &&
                 (largest->width == 4 ? is_weight || allocation->follows_batch
                                      : is_weight && window->modules[allocation->module].layer))
            mt_try_size(&what_if, allocation, allocation->bytes / 2);
    }
    return largest->width == 4
               ? mt_advice_from(&what_if, "half_precision",
                                "Load the model in bfloat16 or float16, which changes its results a little")
               : mt_advice_from(&what_if, "quantization",
                                "Quantize the layers to 8 bits, as with bitsandbytes, which changes the "
                                "results a little");
}

/* The graph also holds a call's input and output, which would last only until the next call. */
static void free_rest_of_graph(mt_what_if *what_if) {
    const mt_peak_window *window = what_if->window;
    const char *path = NULL;
    MT_EACH_ALLOCATION(allocation, window)
        if (!path && allocation->is_unused_graph && mt_is_at_peak(window, allocation))
            path = mt_holder_at(window, allocation, window->peak_at).path;
    MT_EACH_ALLOCATION(allocation, window) {
        size_t next = mt_calls_by(window, allocation->born);
        bool is_output =
            allocation->is_unused_graph && allocation->born == mt_call_of(window, allocation->born)->last;
        if (!path || (!is_output && (allocation->is_unused_graph || allocation->module)) ||
            next >= window->query->index->calls.count)
            continue;
        const mt_module_call *call = &window->query->index->calls.items[next];
        uint64_t due = is_output ? call->start : call->last + 1;
        uint64_t latest = mt_is_at_peak(window, allocation) ? window->peak_at : allocation->until;
        mt_holder holder =
            due < allocation->until ? mt_holder_at(window, allocation, latest) : (mt_holder){0};
        if (holder.kind == MT_HELD_BY_GRAPH && holder.path == path && !holder.is_in_use)
            mt_try_freeing_at(what_if, allocation, due);
    }
}

mt_advice mt_advise_no_grad(const mt_peak_window *window, const char *call, bool also_trains) {
    mt_what_if what_if = mt_begin_what_if(window);
    free_rest_of_graph(&what_if);
    MT_EACH_ALLOCATION(allocation, window) {
        uint64_t last = allocation->is_unused_graph ? mt_call_of(window, allocation->born)->last : 0;
        if (last && allocation->born != last)
            mt_try_freeing_at(&what_if, allocation, mt_smaller(mt_soon_after(window, allocation), last + 1));
    }
    mt_advice advice =
        mt_advice_from(&what_if, "no_grad",
                       also_trains ? "That line also trains, so turn gradients off only for the calls that "
                                     "do not, with torch.set_grad_enabled(is_training)"
                                   : mt_format("Make %s under torch.no_grad()", call));
    advice.setting = also_trains ? "torch.set_grad_enabled(is_training)" : "torch.no_grad()";
    return advice;
}
