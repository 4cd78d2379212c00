/* A what-if: the window's tensors with some made smaller or shorter-lived, and the peak that they then have,
 * wherever it falls. Lifetimes are as a life's: from after one event until another. */
#pragma once

#include "report/findings/peak_window/peak_window.h"
#include "report/model/finding.h"

typedef struct {
    const mt_peak_window *window;
    int64_t *changes; /* by slot */
} mt_what_if;

/* With all the tensors as they were, or with none. */
mt_what_if mt_begin_what_if(const mt_peak_window *window);
mt_what_if mt_begin_empty_what_if(const mt_peak_window *window);

/* The bytes may be negative. */
void mt_try_adding(mt_what_if *what_if, uint64_t since, uint64_t until, int64_t bytes);

void mt_try_size(mt_what_if *what_if, const mt_allocation *allocation, int64_t bytes);

/* Earlier or later than it did. */
void mt_try_freeing_at(mt_what_if *what_if, const mt_allocation *allocation, uint64_t until);

/* Both end the what_if. */
mt_peak mt_peak_of(mt_what_if *what_if);

/* The action is a sentence with no full stop. If it saves next to nothing, the advice says so. */
mt_advice mt_advice_from(mt_what_if *what_if, const char *kind, const char *action);

bool mt_is_worth_it(const mt_peak_window *window, const mt_advice *advice);
