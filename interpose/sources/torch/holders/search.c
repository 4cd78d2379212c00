#include "interpose/sources/torch/holders/search.h"

#include "base/clock.h"
#include "interpose/runtime/recorder.h"
#include "interpose/sources/torch/holders/graphs.h"
#include "interpose/sources/torch/holders/native.h"
#include "interpose/sources/torch/holders/orphans.h"
#include "interpose/sources/torch/holders/paths.h"
#include "interpose/sources/torch/holders/roots.h"
#include "interpose/sources/torch/labels/gradients.h"
#include "interpose/sources/torch/labels/heap.h"
#include "interpose/sources/torch/labels/tensors.h"

/* This leaves time to name the paths and to let go of the nodes, within a second. It is the
 * processor's time, so that a busy machine gets the same answer, unless it is very busy or swaps. */
enum { MOST_CPU_MICROSECONDS = 500000, LONGEST_MICROSECONDS = 2000000 };

static bool is_done(const mt_reach *reach, const mt_search_request *request) {
    return reach->is_cut || reach->bytes >= request->enough;
}

/* Returns whether it read everything. A path by way of a name, a graph or an exception is told before one by
 * way of a library's internals, which have no cure. */
static bool follow_roots(mt_reach *reach, const mt_search_request *request) {
    mt_prepare_roots(reach, request->thread);
    mt_search_notebook(reach);
    mt_search_frames(reach, request->thread, true);
    mt_search_modules(reach, true);
    mt_follow_deferred(reach, MT_DEFERRED_ERRORS);
    mt_search_frames(reach, request->thread, false);
    mt_walk_graphs(reach, request->gradients);
    if (is_done(reach, request))
        return false;
    mt_follow_deferred(reach, MT_DEFERRED_LARGE);
    mt_search_modules(reach, false);
    mt_walk_graphs(reach, NULL);
    if (is_done(reach, request))
        return false;
    mt_search_orphans(reach);
    return !reach->is_cut;
}

static void mark_arguments(mt_reach *reach, const mt_caller *caller) {
    mt_parts parts = {0};
    mt_add_parts(caller->positional, &parts);
    mt_add_parts(caller->keywords, &parts);
    MT_EACH(part, parts.dense) {
        mt_claim *claim = part->storage ? mt_map_find(&reach->claims, part->storage, sizeof *claim) : NULL;
        if (claim)
            claim->is_in_use = true;
    }
    mt_free_parts(&parts);
}

static bool search_in_guard(mt_reach *reach, const mt_search_request *request, const mt_caller *caller) {
    MT_GUARD(guard);
    if (!guard.entered)
        return false;
    bool has_read_all = follow_roots(reach, request);
    mark_arguments(reach, caller);
    /* Without graphs, a search cannot tell what the backward pass needs. */
    bool knows_needs = request->is_before_backward && reach->reads_autograd && !reach->is_cut;
    mt_emit(&(mt_record){.type = MT_SEARCH, .search = {request->reason, knows_needs, reach->is_cut}});
    mt_emit_holders(reach);
    return has_read_all;
}

mt_search_result mt_search_for_holders(const mt_search_request *request, const mt_caller *caller) {
    int64_t began = mt_clock(CLOCK_THREAD_CPUTIME_ID);
    bool can_read_autograd = mt_connect_native_tensors();
    mt_pause_collector();
    mt_reach reach = {.cpu_deadline = began + MOST_CPU_MICROSECONDS,
                      .deadline = mt_microseconds() + LONGEST_MICROSECONDS,
                      .reads_autograd = mt_hold_back_backward() && request->is_alone && can_read_autograd};
    bool has_read_all = mt_begin_reading_tensors() && search_in_guard(&reach, request, caller);
    mt_end_reading_tensors();
    mt_let_backward_go();
    mt_free_reach(&reach);
    /* Outside the guard, in case one is the last reference to a graph. */
    MT_EACH_POINTER(reference, reach.references)
        mt_python()->Py_DecRef(reference);
    MT_FREE(reach.references);
    mt_resume_collector();
    return (mt_search_result){reach.bytes, (uint64_t)(mt_clock(CLOCK_THREAD_CPUTIME_ID) - began),
                              has_read_all};
}
