/* Where a search starts. A tensor goes to the first path that reaches it, so the user's own names come first.
 */
#pragma once

#include "interpose/sources/torch/holders/reach.h"

/* Call first: it keeps paths from going through a namespace, or from naming an exception that is being
 * handled by its variable. */
void mt_prepare_roots(mt_reach *reach, const void *caller);

/* Each of these follows the links that it adds. The first is of the user's code or of the rest, outermost
 * first and beginning with the caller's thread. */
void mt_search_frames(mt_reach *reach, const void *caller, bool of_user);
void mt_search_notebook(mt_reach *reach);
void mt_search_modules(mt_reach *reach, bool of_user);

/* A scope for a frame, which may have finished. */
mt_scope mt_scope_of(const mt_frame_facts *frame);

/* A string's text if it could be the name of a variable, or is a number; otherwise NULL. */
const char *mt_name_in(PyObject *key);
