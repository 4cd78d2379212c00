#include "report/findings/waste/pile_words.h"

#include "report/findings/waste/pile_savings.h"

static mt_cure cure_of_ascent(const mt_peak_window *window, const mt_allocation *example) {
    if (mt_is_made_under(window, example, "transformers/trainer.py", "evaluation_loop"))
        return mt_cure_of_collector("transformers.trainer_pt_utils.");
    return (mt_cure){"keep_on_cpu", "Collect the parts in a list with .detach().cpu(), and join them once",
                     ".detach().cpu()"};
}

static mt_cure cure_of_multiplying(const mt_holder *holder) {
    if (holder->through & MT_THROUGH_HOOK)
        return (mt_cure){
            "remove_hook",
            "Register that hook only once, or keep its handle and call handle.remove() after each use",
            "handle.remove()"};
    return (mt_cure){"remove_hook",
                     "If that is meant, as in a curriculum, leave room for its last step. If not, look for a "
                     "hook or callback that is added at each step, and add it only once",
                     .setting = NULL};
}

/* A weight's path goes on into its model. */
static const char *container_of_models(const mt_holder *holder) {
    const char *folded = strchr(holder->path, '*');
    return folded && folded > holder->path ? mt_format("%.*s", (int)(folded - holder->path - 1), holder->path)
                                           : holder->path;
}

mt_cure mt_cure_of_piles(const mt_peak_window *window, const mt_group *group, const mt_piles *piles) {
    const mt_holder *holder = &group->holder;
    const mt_pile *main = piles->main;
    if (main->multiplies)
        return cure_of_multiplying(holder);
    mt_cure cure = mt_cure_of_holder(holder);
    if (group->beside_graph && (!cure.action || strcmp(cure.kind, "detach") == 0))
        cure = (mt_cure){"detach",
                         mt_format("Call .detach().cpu() on what goes into `%s`, or .item() if it is a "
                                   "number, since .detach() alone leaves %s",
                                   mt_before_graph(holder->path), mt_size_words(group->beside_graph)),
                         ".detach().cpu()"};
    else if (holder->kind == MT_HELD_BY_GRAPH && group->example->is_unused_graph)
        cure.action =
            mt_format("%s; if those calls do not train, run them under torch.no_grad()", cure.action);
    if (cure.action)
        return cure;
    if (main->is_ascent)
        return cure_of_ascent(window, main->newest);
    const char *place = mt_holder_phrase(holder) ? mt_format("`%s`", mt_container_of(holder)) : NULL;
    if (mt_is_weights(main->newest->role))
        return (mt_cure){"drop_model",
                         mt_format("Keep only the model in use%s%s, and the others on the CPU or on disk",
                                   place ? " in " : "",
                                   place ? mt_format("`%s`", container_of_models(holder)) : ""),
                         .setting = NULL};
    if (!place && window->query->index->searches.list.count > 0)
        return (mt_cure){0};
    if (!place)
        return (mt_cure){"keep_on_cpu", "If your code collects them, collect .detach().cpu() instead",
                         .setting = NULL};
    if (holder->through & MT_THROUGH_HOOK)
        return (mt_cure){"remove_hook",
                         "Only a hook still holds them. Keep the handle that you got when you registered it, "
                         "and call handle.remove() once you have used them",
                         "handle.remove()"};
    if (holder->viewed <= (int64_t)(holder->count * sizeof(double)))
        return (mt_cure){
            "keep_on_cpu",
            mt_format("Store .item() in %s, since a loss can hold the whole tensor that it was reduced from",
                      place),
            ".item()"};
    if (holder->viewed < holder->bytes / 2)
        return (mt_cure){
            "keep_on_cpu",
            mt_format("Store a .clone() or .cpu() in %s, since a slice holds all that it was cut from",
                      place),
            ".clone()"};
    if (holder->through & MT_THROUGH_BOUNDED)
        return (mt_cure){"keep_on_cpu",
                         mt_format("Lower the maxlen of %s, or store .cpu() tensors there and move each back "
                                   "to use it on the GPU",
                                   place),
                         ".cpu()"};
    if (mt_is_result_of_evaluation(window, holder, main->newest))
        return (mt_cure){
            "keep_on_cpu",
            mt_format("Empty %s after each %s. If the model or a hook fills it for training, call "
                      "model.eval() or turn that hook off first",
                      place, piles->view.counts_calls ? "batch" : "evaluation"),
            .setting = NULL};
    return (mt_cure){"keep_on_cpu",
                     mt_format("Empty %s once you have used them, or bound it. Or store .detach().cpu() "
                               "there, and move each back to use it on the GPU",
                               place),
                     ".detach().cpu()"};
}

const char *mt_cause_of_pile(const mt_group *group, const mt_pile *main) {
    const char *phrase = mt_holder_phrase(&group->holder);
    if (main->is_ascent)
        return mt_format("one tensor is copied into a larger one each time. It is now %s.%s", group->made,
                         phrase ? mt_format(" It is held by %s.", phrase) : "");
    if (main->multiplies)
        return mt_format("one line runs more and more often, and each time leaves a tensor like %s.%s",
                         group->made, mt_holder_sentence(&group->holder));
    if (mt_is_weights(main->newest->role))
        return mt_format("whole models are never freed%s. Their weights are like %s.",
                         phrase ? mt_format(", since %s holds them", phrase) : "", group->made);
    if (group->holder.kind == MT_HELD_BY_GRAPH)
        return mt_format("%s is never detached, so it keeps what %s saved each time: tensors like %s.",
                         phrase, group->saved_by ? group->saved_by : "autograd", group->made);
    if (phrase && group->holder.viewed < group->holder.bytes / 2)
        return mt_format("%s keeps small slices, and each holds all of a tensor like %s.", phrase,
                         group->made);
    return phrase ? mt_format("%s keeps tensors like %s.", phrase, group->made)
                  : mt_format("the job keeps tensors like %s. What holds them was not traced.", group->made);
}
