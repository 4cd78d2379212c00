/* Holders in words, and how to make each kind let go. */
#include "report/findings/waste/waste.h"

bool mt_is_plain_variable(const mt_holder *holder) {
    return holder->kind == MT_HELD_BY_VARIABLE && holder->path == holder->variable &&
           !(holder->through & (MT_THROUGH_FUNCTION_CACHE | MT_THROUGH_NOTEBOOK_OUTPUT));
}

const char *mt_before_graph(const char *path) {
    const char *graph = strstr(path, ".grad_fn");
    return graph ? mt_format("%.*s", (int)(graph - path), path) : path;
}

const char *mt_container_of(const mt_holder *holder) {
    size_t length = strlen(holder->path);
    while (length > strlen("[*]") &&
           strncmp(holder->path + length - strlen("[*]"), "[*]", strlen("[*]")) == 0)
        length -= strlen("[*]");
    return mt_format("%.*s", (int)length, holder->path);
}

static const char *scope_of(const mt_holder *holder) {
    const char *function = holder->root.function;
    return function && *function && *function != '<' ? mt_format(" in %s()", function) : "";
}

/* PyTorch names the class of a custom function's ctx for the function, with this ending. */
static bool is_on_context(const mt_holder *holder) {
    return holder->path[0] == '<' && strstr(holder->path, "Backward>.");
}

/* The tensor whose method is running, as in (a + b).backward(). */
static bool is_receiver_in_torch(const mt_holder *holder) {
    return holder->root.file && mt_ends_with(holder->root.file, "/torch/_tensor.py") &&
           strcmp(mt_before_graph(holder->path), "self") == 0;
}

const char *mt_holder_phrase(const mt_holder *holder) {
    if (!holder->path || holder->kind == MT_HELD_BY_UNKNOWN || holder->kind == MT_HELD_BY_NATIVE)
        return NULL;
    if (holder->kind == MT_HELD_BY_EXCEPTION)
        return mt_format("an exception's traceback (`%s`)", holder->path);
    if (strstr(holder->path, ".<cycle>"))
        return mt_format("the store of itertools.cycle (`%s`)", holder->path);
    if (is_on_context(holder))
        return mt_format("a reference cycle through a custom function's ctx (`%s`)", holder->path);
    if (holder->kind == MT_HELD_BY_CYCLE)
        return mt_format("a reference cycle (`%s`)", holder->path);
    if (holder->through & MT_THROUGH_FUNCTION_CACHE)
        return mt_format("the lru_cache of `%s`", holder->path);
    if (holder->through & MT_THROUGH_NOTEBOOK_OUTPUT)
        return mt_format("the notebook's output `%s`", holder->path);
    if (is_receiver_in_torch(holder))
        return holder->kind == MT_HELD_BY_GRAPH ? "the autograd graph of a result that has no name"
                                                : "an expression that is being evaluated";
    if (holder->kind == MT_HELD_BY_GRAPH)
        return mt_format("the autograd graph of `%s`%s", mt_before_graph(holder->path), scope_of(holder));
    return mt_format("%s`%s`%s", mt_is_plain_variable(holder) ? "the variable " : "", mt_container_of(holder),
                     scope_of(holder));
}

const char *mt_holder_sentence(const mt_holder *holder) {
    const char *phrase = mt_holder_phrase(holder);
    return phrase ? mt_format(" %s held by %s.", holder->count == 1 ? "It is" : "They are", phrase) : "";
}

static mt_cure cure_of_exception(const mt_holder *holder) {
    const char *name = holder->variable ? holder->variable : "";
    if (mt_starts_with(holder->path, "sys.last_") && !(holder->through & MT_THROUGH_HANDLER))
        return (mt_cure){
            "drop_exception",
            "Python keeps the last error for its debugger. Run a cell that fails, such as 1/0, and "
            "then gc.collect(); or restart the kernel",
            .setting = NULL};
    if (holder->through & MT_THROUGH_HANDLER || !*name)
        return (mt_cure){"leave_except",
                         "Set a flag in the except block, and retry only after that block has ended",
                         .setting = NULL};
    return (mt_cure){
        "drop_exception",
        mt_format("Keep str(error) and not the exception itself, or `del %s` and call gc.collect()", name),
        mt_format("del %s", name)};
}

mt_cure mt_cure_of_holder(const mt_holder *holder) {
    const char *path = holder->path;
    if (!mt_holder_phrase(holder))
        return (mt_cure){0};
    if (holder->kind == MT_HELD_BY_EXCEPTION)
        return cure_of_exception(holder);
    if (strstr(path, ".<cycle>"))
        return (mt_cure){"no_cycle", "Loop over the loader again and again, in place of itertools.cycle",
                         .setting = NULL};
    if (is_on_context(holder))
        return (mt_cure){"save_for_backward",
                         "Pass it to ctx.save_for_backward, and do not set it as an attribute of ctx",
                         "ctx.save_for_backward"};
    if (holder->kind == MT_HELD_BY_CYCLE)
        return (mt_cure){"collect", "Break the cycle, or call gc.collect() once you are done with them",
                         "gc.collect()"};
    if (holder->through & MT_THROUGH_FUNCTION_CACHE)
        return (mt_cure){
            "drop_cache",
            mt_format("Take the cache off `%s`, since it keeps every argument and result; or call "
                      "%s.cache_clear()",
                      path, path),
            mt_format("%s.cache_clear()", path)};
    if (holder->through & MT_THROUGH_NOTEBOOK_OUTPUT)
        return (mt_cure){
            "clear_outputs",
            "Clear the notebook's outputs with %reset -f out, and end such a cell with a semicolon",
            "%reset -f out"};
    if (holder->kind == MT_HELD_BY_GRAPH && holder->through & MT_THROUGH_GRADIENT)
        return (mt_cure){
            "autograd_grad",
            "backward(create_graph=True) leaves a graph on each .grad. Use torch.autograd.grad, or set "
            "each .grad to None once you have used it",
            "torch.autograd.grad"};
    /* A recurrent state needs its graph within the step, so it must not be detached where it is made. */
    const char *tensor = mt_intern(mt_before_graph(path));
    if (holder->kind == MT_HELD_BY_GRAPH && !holder->is_users && tensor == holder->variable)
        return (mt_cure){"detach",
                         "Call .detach() once a step, after backward(), on whatever goes on to the next",
                         ".detach()"};
    if (holder->kind == MT_HELD_BY_GRAPH && !(holder->through & MT_THROUGH_COLLECTION) &&
        (holder->is_in_use || tensor == holder->variable))
        return (mt_cure){"detach",
                         mt_format("Set `%s = %s.detach()` once a step, after backward(); if it only sums "
                                   "losses, add loss.item() to it instead",
                                   tensor, tensor),
                         ".detach()"};
    if (holder->kind == MT_HELD_BY_GRAPH)
        return (mt_cure){"detach",
                         mt_format("Call .detach() on what goes into `%s`, or .item() if it is a number",
                                   mt_before_graph(path)),
                         ".detach()"};
    return mt_cure_of_collector(holder->collector);
}
