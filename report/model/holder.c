#include "report/model/holder.h"

#include "base/text.h"

const char *const mt_holder_kind_names[] = {"unknown", "variable", "graph", "exception", "cycle", "native"};
const char *const mt_search_reason_names[] = {"growth", "peak", "oom", "exit"};

bool mt_stops_within(const mt_holder *holder, int64_t rate, int64_t most) {
    return holder->through & MT_THROUGH_BOUNDED && holder->steps_to_fill * (double)rate <= (double)most;
}

const char *mt_holder_words(const mt_holder *holder) {
    return holder->path                        ? holder->path
           : holder->kind == MT_HELD_BY_NATIVE ? "(PyTorch and its libraries)"
                                               : "(not traced)";
}

const char *mt_holder_remark(const mt_holder *holder) {
    const char *function = holder->root.function;
    if (holder->kind == MT_HELD_BY_CYCLE)
        return "a reference cycle";
    if (holder->kind == MT_HELD_BY_EXCEPTION)
        return "an exception's traceback";
    if (holder->kind == MT_HELD_BY_NATIVE && holder->path)
        return "no variable has it";
    if (holder->through & MT_THROUGH_FUNCTION_CACHE)
        return "an lru_cache";
    const char *words = function && *function && *function != '<' ? mt_format("in %s()", function) : "";
    return holder->kind == MT_HELD_BY_GRAPH ? mt_listed(words, "saved for backward") : words;
}

const char *mt_common_path(const char *a, const char *b) {
    size_t length = 0;
    for (size_t i = 0; i == 0 || (a[i - 1] && a[i - 1] == b[i - 1]); i++)
        length = strchr(".[", a[i]) && strchr(".[", b[i]) ? i : length;
    return mt_format("%.*s", (int)length, a);
}

void mt_holder_searches_free(mt_holder_searches *searches) {
    MT_EACH(search, *searches)
        free(search->rows.items);
    free(searches->items);
}
