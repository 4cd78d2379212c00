#include "report/findings/what_if/terms.h"

typedef struct {
    const char *sign, *kind, *setting, *place;
} row;

static const row rows[] = {
#define CURE(sign, kind, setting, place) {sign, kind, setting, place},
#include "base/frameworks/all.def"
};

bool mt_has_run(const mt_peak_window *window, const char *file) {
    MT_EACH_POINTER(path, window->files)
        if (strstr(path, file))
            return true;
    return !*file;
}

/* A library's switch reaches only its own layers, and Trainer's only a model that is all Transformers'. */
static bool reaches_layers(const mt_origins *origins, const char *sign) {
    if (!*sign || !origins->library)
        return true;
    return strstr(sign, "/models/")
               ? strcmp(sign, origins->library) == 0
               : strcmp(origins->library, MT_TRANSFORMERS_MODELS) == 0 && !origins->is_wrapped;
}

static const row *row_of(const mt_peak_window *window, const char *kind) {
    for (const row *each = rows; each < rows + sizeof rows / sizeof *rows; each++)
        if (strcmp(each->kind, kind) == 0 && mt_has_run(window, each->sign) &&
            (strcmp(kind, "checkpointing") != 0 || reaches_layers(&window->origins, each->sign)))
            return each;
    return NULL;
}

bool mt_has_terms(const mt_peak_window *window, const char *kind, bool or_plain) {
    const row *found = row_of(window, kind);
    return found && (*found->sign || or_plain);
}

static const char *with(const char *text, const char *mark, const char *words) {
    const char *at = strstr(text, mark);
    return at ? mt_format("%.*s%s%s", (int)(at - text), text, words, at + strlen(mark)) : text;
}

static const char *filled(const char *text, mt_terms terms) {
    return with(with(text, "{n}", mt_format("%" PRId64, terms.n)), "{m}", mt_format("%" PRId64, terms.m));
}

/* A card before Ampere only emulates bfloat16, slowly and with no fused attention. */
static const char *in_float16(const char *setting) {
    return with(with(with(setting, "bf16-mixed", "16-mixed"), "bf16", "fp16"), "bfloat16", "float16");
}

static const char *proviso_of(const mt_peak_window *window, const row *found) {
    if (window->origins.is_from_config &&
        strstr(mt_format("%s%s", found->setting, found->place), "from_pretrained"))
        return " (the script builds its model from a config, so save_pretrained it and load it that way)";
    bool scales_loss_itself = strcmp(found->kind, "mixed_precision") == 0 && strstr(found->setting, "torch.");
    return window->lacks_bfloat16 && scales_loss_itself ? ", and a GradScaler" : "";
}

void mt_put_in_terms(const mt_peak_window *window, mt_advice *advice, const char *action, mt_terms terms) {
    const row *found = row_of(window, advice->kind);
    advice->action = action;
    advice->value = terms.n;
    if (!found ||
        (!terms.n && strstr(mt_format("%s%s", found->setting, found->place ? found->place : ""), "{n}")))
        return;
    advice->setting = filled(window->lacks_bfloat16 ? in_float16(found->setting) : found->setting, terms);
    if (found->place)
        advice->action = mt_format("%s, with %s%s%s", action, advice->setting, filled(found->place, terms),
                                   proviso_of(window, found));
}
