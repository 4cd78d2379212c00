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

static const row *row_of(const mt_peak_window *window, const char *kind) {
    for (const row *each = rows; each < rows + sizeof rows / sizeof *rows; each++)
        if (strcmp(each->kind, kind) == 0 && mt_has_run(window, each->sign))
            return each;
    return NULL;
}

bool mt_has_terms(const mt_peak_window *window, const char *kind, bool or_plain) {
    const row *found = row_of(window, kind);
    return found && (*found->sign || or_plain);
}

static const char *with(const char *text, const char *mark, int64_t number) {
    const char *at = strstr(text, mark);
    return at ? mt_format("%.*s%" PRId64 "%s", (int)(at - text), text, number, at + strlen(mark)) : text;
}

static const char *filled(const char *text, mt_terms terms) {
    return with(with(text, "{n}", terms.n), "{m}", terms.m);
}

void mt_put_in_terms(const mt_peak_window *window, mt_advice *advice, const char *action, mt_terms terms) {
    const row *found = row_of(window, advice->kind);
    advice->action = action;
    advice->value = terms.n;
    if (!found ||
        (!terms.n && strstr(mt_format("%s%s", found->setting, found->place ? found->place : ""), "{n}")))
        return;
    advice->setting = filled(found->setting, terms);
    if (found->place)
        advice->action = mt_format("%s, with %s%s", action, advice->setting, filled(found->place, terms));
}
