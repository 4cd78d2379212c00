/* Waste: memory that the job could do without, and compute the same. Each rule for it asks one question of
 * every allocation in the peak window, and spares what need not be there. */
#pragma once

#include "report/findings/rules.h"

/* The allocations of one kind at one moment. */
typedef struct {
    int64_t bytes;
    uint64_t count;
    const mt_allocation *example; /* the largest from the stack that has most */
    mt_holder holder;             /* of most of the bytes */
    mt_holder runner_up;  /* another collection that holds a tenth of them; it has no path if none does */
    const char *made;     /* "float32 [8, 4096], made at train.py:12" */
    const char *saved_by; /* the autograd node that saved the example, or NULL */

    /* What a collection holds itself, if it also holds much through its tensors' graphs; or 0. */
    int64_t beside_graph;
} mt_group;

typedef struct {
    mt_allocation *allocation;
    int64_t bytes;
} mt_member;

typedef MT_LIST(mt_member) mt_members;

mt_group mt_group_of(const mt_peak_window *window, const mt_members *members, uint64_t position);

typedef struct {
    const mt_peak_window *window;
    uint64_t position; /* at which it is measured; at first, the peak's */
    bool is_shared;    /* later rules may count the same allocations */
    mt_what_if what_if;
    mt_members members; /* what is spared at that position */

    /* Set by mt_weigh_waste. */
    mt_group group;
    mt_peak cured;
} mt_waste;

mt_waste mt_begin_waste(const mt_peak_window *window);

/* That many of an allocation's bytes need not be there between two events. */
void mt_spare(mt_waste *waste, mt_allocation *allocation, uint64_t since, uint64_t until, int64_t bytes);

static inline void mt_spare_from(mt_waste *waste, mt_allocation *allocation, uint64_t due) {
    mt_spare(waste, allocation, due, MT_NEVER, allocation->bytes);
}

static inline void mt_spare_whole(mt_waste *waste, mt_allocation *allocation) {
    mt_spare_from(waste, allocation, 0);
}

/* One of these ends a waste. To accept it sets its last fields, and marks its allocations as explained for
 * later rules. To weigh it accepts it if it is at least that share of the peak, and the peak falls without
 * it. */
bool mt_weigh_waste(mt_waste *waste, const mt_gpu *gpu, double share);
void mt_accept_waste(mt_waste *waste);
void mt_drop_waste(mt_waste *waste);

/* The usual share. */
#define MT_LEAST_WASTE 0.05

/* A change to the job. The action is a sentence with no full stop; with none, there is no sure cure. */
typedef struct {
    const char *kind, *action, *setting;
} mt_cure;

mt_finding *mt_report_waste(const mt_waste *waste, mt_gpu *gpu, const mt_rule *rule, const char *text,
                            mt_cure cure);

/* "the variable `logits` in train()", "the lru_cache of `load`"; NULL if it is not known. */
const char *mt_holder_phrase(const mt_holder *holder);

/* The path of the tensor whose graph it is; of any other holder, its own. */
const char *mt_before_graph(const char *path);

/* Its path, without the indices that it ends with. */
const char *mt_container_of(const mt_holder *holder);

/* " They are held by ...."; empty if it is not known. */
const char *mt_holder_sentence(const mt_holder *holder);

/* How to make a holder let go, if that is the same whatever it holds; otherwise it has no action. */
mt_cure mt_cure_of_holder(const mt_holder *holder);

/* The same for a library's class that collects tensors. The name may be NULL. */
mt_cure mt_cure_of_collector(const char *class);

/* Whether the path is a plain name, so that `del` frees it. */
bool mt_is_plain_variable(const mt_holder *holder);

/* Spares the weights and training state of each model, for as long as other models run and it does not. One
 * that is never called may be read all the same, as an average of the weights is. */
void mt_spare_idle_models(mt_waste *waste, bool with_uncalled);
