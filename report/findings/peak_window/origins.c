/* Where the model came from, which decides whose settings can change it. */
#include "report/findings/peak_window/peak_window.h"

#include "report/query/symbols/frames.h"

/* A library's switch stands for checkpointing every layer, if its layers save this share of the bytes. */
#define NEARLY_ALL 0.9

static const char *const libraries[] = {"diffusers/models/", "timm/models/", MT_TRANSFORMERS_MODELS};

enum { LIBRARIES = sizeof libraries / sizeof *libraries };

static bool is_under_own_forward(const mt_peak_window *window, const mt_allocation *allocation) {
    const mt_reader *reader = window->trace->reader;
    for (uint64_t id = allocation->context->facts->python; id;) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        const char *file = mt_string(reader, frame->file);
        if (strcmp(mt_string(reader, frame->function), "forward") == 0 && !mt_is_installed(file) &&
            !strstr(file, "/transformers/") && !strstr(file, "/peft/"))
            return true;
        id = frame->caller;
    }
    return false;
}

typedef struct {
    const mt_allocation *sample;
    int64_t bytes;
} saved_in_context;

static void find_maker_of_layers(mt_peak_window *window) {
    size_t contexts = mt_context_count(window->query);
    saved_in_context *saved = mt_allocate(contexts, sizeof *saved);
    MT_EACH_ALLOCATION(allocation, window) {
        saved_in_context *own = &saved[allocation->context->id];
        if (mt_is_activation(allocation) && window->modules[allocation->context->facts->module].layer)
            *own = (saved_in_context){allocation, own->bytes + allocation->bytes};
    }
    int64_t total = 0, by_library[LIBRARIES] = {0};
    for (const saved_in_context *each = saved; each < saved + contexts; each++) {
        /* Compiled code hides its library, and a model with code from the hub is in none. */
        if (!each->sample || each->sample->context->is_compiled ||
            mt_is_made_under(window, each->sample, "transformers_modules/", ""))
            continue;
        total += each->bytes;
        window->origins.is_wrapped = window->origins.is_wrapped || is_under_own_forward(window, each->sample);
        for (size_t i = 0; i < LIBRARIES; i++)
            by_library[i] += mt_is_made_under(window, each->sample, libraries[i], "") ? each->bytes : 0;
    }
    free(saved);
    window->origins.library = total ? "" : NULL;
    for (size_t i = 0; i < LIBRARIES && total; i++)
        if ((double)by_library[i] >= NEARLY_ALL * (double)total)
            window->origins.library = libraries[i];
}

static bool has_frame(const mt_reader *reader, const char *file, const char *function) {
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_PYTHON_FRAME); id++) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        if (strcmp(mt_string(reader, frame->function), function) == 0 &&
            strstr(mt_string(reader, frame->file), file))
            return true;
    }
    return false;
}

void mt_find_origins(mt_peak_window *window) {
    const mt_reader *reader = window->trace->reader;
    find_maker_of_layers(window);
    window->origins.is_from_config = has_frame(reader, MT_TRANSFORMERS_MODELS, "__init__") &&
                                     !has_frame(reader, "transformers/", "from_pretrained");
}
