/* A what-if: the peak window's allocations, with some made smaller or freed sooner, and the peak that
 * results, wherever it falls. Memory is live from just after the event `since` until the event `until`. */
#pragma once

#include "report/findings/what_if/terms.h"

typedef struct {
    const mt_peak_window *window;
    int64_t *changes; /* in live bytes, for each slot of the window's extents */
} mt_what_if;

/* Starts with all the allocations as they were, or with none. */
mt_what_if mt_begin_what_if(const mt_peak_window *window);
mt_what_if mt_begin_empty_what_if(const mt_peak_window *window);

/* The bytes may be negative. */
void mt_try_adding(mt_what_if *what_if, uint64_t since, uint64_t until, int64_t bytes);

void mt_try_size(mt_what_if *what_if, const mt_allocation *allocation, int64_t bytes);

/* The new time may be earlier or later than the real one. */
void mt_try_freeing_at(mt_what_if *what_if, const mt_allocation *allocation, uint64_t until);

/* This and the next function free the what-if. */
mt_peak mt_peak_of(mt_what_if *what_if);

/* `action` is a sentence with no full stop. If it saves next to nothing, the advice says so. */
mt_advice mt_advice_from(mt_what_if *what_if, const char *kind, const char *action);

/* The same, for a what-if whose peak is known. */
mt_advice mt_advice_for(const mt_peak_window *window, mt_peak peak, const char *kind, const char *action);

/* The same, where the framework's words have numbers. */
mt_advice mt_advice_in_terms(const mt_peak_window *window, mt_peak peak, const char *kind, const char *action,
                             mt_terms terms);

/* Whether the saving is more than a what-if's error. */
bool mt_is_worth_it(const mt_peak_window *window, const mt_advice *advice);
