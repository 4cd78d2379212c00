/* What keeps tensors alive, as a search of the job's objects found it. docs/holders.md gives the rules. */
#pragma once

#include "report/model/moment.h"

/* The tensors that one path holds. */
typedef struct {
    int64_t bytes;
    uint64_t count;
    const char *path;     /* as a person would type it, with indices folded: "model.*.1.spread" */
    const char *variable; /* the path's first name: "model" */
    mt_holder_kind kind;
    unsigned through;
    const char
        *collector; /* the class of the object that has the list or dictionary, with its module; or NULL */
    const char *saved_by; /* the autograd node that saved most of it, also if a name holds it too; or NULL */
    mt_frame root;        /* the function or module that has the variable, and the line that it was at */
    bool is_users;        /* that is the user's own code, and no installed package */
    mt_site site;         /* where most of it was made */
    int64_t viewed;       /* the bytes that the path's tensors cover; fewer if they are slices */
    double steps_to_fill; /* a deque with a maxlen, if it is its oldest tensor that was asked about; or 0 */
    bool is_before_backward; /* the search came just before a backward pass */
    bool is_in_use; /* that pass needs it, or it is an argument of the model's call that was running */
} mt_holder;

typedef MT_LIST(mt_holder) mt_holders;

/* One search, as it found one device. The rows sum to what was then allocated. */
typedef struct {
    mt_search_reason reason;
    uint64_t step;
    mt_phase phase;
    bool was_cut_short; /* its time ran out */
    mt_holders rows;
} mt_holder_search;

typedef MT_LIST(mt_holder_search) mt_holder_searches;

extern const char *const mt_holder_kind_names[MT_HOLDER_KINDS],
    *const mt_search_reason_names[MT_SEARCH_REASONS];

/* Whether it is a deque that is full, at that rate a step, before it holds `most` bytes. Ask the holder of
 * its oldest tensor. */
bool mt_stops_within(const mt_holder *holder, int64_t rate, int64_t most);

/* For a table: its path, or what stands for that. */
const char *mt_holder_words(const mt_holder *holder);

/* What else tells it apart, such as "in train(), saved for backward"; or "". */
const char *mt_holder_remark(const mt_holder *holder);

/* The steps that two paths begin with. */
const char *mt_common_path(const char *a, const char *b);

void mt_holder_searches_free(mt_holder_searches *searches);
