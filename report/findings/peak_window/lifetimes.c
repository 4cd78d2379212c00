/* How long a tensor of a forward pass would live if no autograd graph saved it. */
#include "report/findings/peak_window/peak_window.h"

static const char *maker_of(const mt_peak_window *window, const mt_allocation *allocation) {
    const char *name = window->modules[allocation->context->facts->module].name;
    return name ? name : "";
}

/* Whether a module is, or lies in, the one that the first `length` characters of `outer` name. */
static bool lies_in(const char *name, const char *outer, size_t length) {
    return strncmp(name, outer, length) == 0 && (name[length] == '.' || !name[length]);
}

/* The length of the name of the outermost module that `to` lies in and `from` does not; 0 if there is none.
 */
static size_t module_entered(const char *from, const char *to) {
    for (size_t length = 0; to[length];) {
        length += 1 + strcspn(to + length + 1, ".");
        if (!lies_in(from, to, length))
            return length;
    }
    return 0;
}

/* The last large tensor before a module begins is taken for its argument, which lives until it returns.
 * Returns the event after that, or 0. */
static uint64_t end_as_argument(const mt_peak_window *window, const mt_allocation *allocation) {
    const mt_allocation *next = allocation + 1, *end = window->allocations.items + window->allocations.count;
    const char *maker = maker_of(window, allocation);
    while (next < end && maker_of(window, next) == maker &&
           (next->bytes < allocation->bytes / 2 || next->role == MT_WORKSPACE))
        next++;
    const char *reader = next < end ? maker_of(window, next) : "";
    size_t length = module_entered(maker, reader);
    if (!length)
        return 0;
    while (next < end && next->birth == allocation->birth && lies_in(maker_of(window, next), reader, length))
        next++;
    return next < end ? next->born : MT_NEVER;
}

uint64_t mt_soon_after(const mt_peak_window *window, const mt_allocation *allocation) {
    enum { OPERANDS_LAST = 2 };
    const mt_allocation *end = window->allocations.items + window->allocations.count;
    uint64_t as_operand = end - allocation > OPERANDS_LAST ? allocation[OPERANDS_LAST].born : MT_NEVER;
    return mt_smaller(mt_larger(as_operand, end_as_argument(window, allocation)), allocation->birth->end);
}
