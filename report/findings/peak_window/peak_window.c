#include "report/findings/peak_window/peak_window.h"

#include "report/query/moments/breakdown.h"
#include "report/query/symbols/sites.h"

static bool is_in_extents(const mt_extents *extents, const mt_allocation *allocation) {
    return mt_slot_from(extents, allocation->since + 1) < mt_slot_from(extents, allocation->until + 1);
}

static void gather_allocations(mt_query *query, mt_peak_window *window) {
    mt_allocations *all = &window->allocations;
    uint64_t gathered_until = 0; /* one born before this, and live in this extent, was live in the last too */
    MT_EACH(extent, window->extents.list) {
        MT_EACH_ROW(at, query, extent->from, extent->to) {
            size_t kept = all->count;
            if (at.born >= gathered_until)
                mt_add_allocations(query, &at, all);
            for (size_t i = kept; i < all->count; i++)
                if (is_in_extents(&window->extents, &all->items[i]))
                    all->items[kept++] = all->items[i];
            all->count = kept;
        }
        gathered_until = extent->to;
    }
}

static void add_failed_request(mt_query *query, mt_peak_window *window) {
    mt_add_failed_request(query, &window->allocations);
    mt_allocation *place = MT_LAST(window->allocations), request = *place;
    for (; place > window->allocations.items && place[-1].born > request.born; place--)
        *place = place[-1];
    *place = request;
    window->request = request.bytes;
}

static mt_sentences list_files(const mt_reader *reader) {
    mt_sentences files = {0};
    mt_keys seen = {0};
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_PYTHON_FRAME); id++) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        if (mt_is_new_key(&seen, &frame->file, sizeof frame->file))
            *MT_APPEND(files) = mt_string(reader, frame->file);
    }
    mt_keys_free(&seen);
    return files;
}

/* By its name: NVIDIA dropped these brands with Ampere. */
static bool is_before_ampere(const mt_query *query) {
    static const char *const brands[] = {"Tesla", "Quadro", "TITAN", "GTX", "GeForce RTX 20"};
    const char *name = mt_string(query->trace->reader, mt_latest_device(query->trace, query->device).name);
    for (size_t i = 0; i < sizeof brands / sizeof *brands; i++)
        if (strstr(name, brands[i]))
            return true;
    return false;
}

mt_peak_window mt_peak_window_of(mt_query *query) {
    mt_peak_window window = {
        .query = query,
        .trace = query->trace,
        .timeline = query->timeline,
        .statistics = mt_statistics_of(query)->sites,
        .died_of_oom = query->died_of_oom,
        .has_calls = query->index->calls.count > 0,
        .has_backward = query->timeline->backwards.count > 0,
        .trains = query->timeline->backwards.count > 0 ||
                  mt_number_property(query->trace->reader, "has_optimizer", 0),
        .peak_at = query->died_of_oom ? query->end_at : query->facts->peak.position,
        .end_at = query->end_at,
        .extents = mt_choose_extents(query),
    };
    for (uint64_t id = 1; id < mt_context_count(query); id++)
        window.has_graphs |= query->trace->contexts[id].is_graphed;
    window.files = list_files(query->trace->reader);
    gather_allocations(query, &window);
    if (window.died_of_oom)
        add_failed_request(query, &window);
    mt_describe_models(&window);
    mt_find_batch(query, &window);
    mt_find_origins(&window);
    window.lacks_bfloat16 = is_before_ampere(query);
    mt_complete_update(&window);
    mt_mark_what_follows_batch(&window);
    mt_mark_unused_graphs(&window);
    MT_EACH_ALLOCATION(allocation, &window)
        window.peak += mt_is_at_peak(&window, allocation) ? allocation->bytes : 0;
    return window;
}

void mt_peak_window_free(mt_peak_window *window) {
    free((void *)window->files.items);
    free(window->extents.list.items);
    free(window->allocations.items);
    free(window->modules);
}

uint64_t mt_calls_by(const mt_peak_window *window, uint64_t event) {
    return MT_COUNT_BELOW(window->query->index->calls, start, event + 1);
}

const mt_module_call *mt_call_of(const mt_peak_window *window, uint64_t event) {
    uint64_t begun = mt_calls_by(window, event);
    return begun ? &window->query->index->calls.items[begun - 1] : NULL;
}

uint64_t mt_next_birth(const mt_peak_window *window, const mt_allocation *allocation) {
    for (mt_row_cursor at = mt_rows_born(&window->query->index->rows, allocation->born + 1, MT_NEVER);
         mt_next_row(&at);)
        if (window->trace->contexts[at.row->context].device == window->query->device)
            return at.born;
    return window->timeline->end;
}

bool mt_is_made_by(const mt_peak_window *window, const mt_context_traits *context, const char *operator) {
    return mt_has_operator(window->trace->reader, context->facts, (const char *const[]){operator, NULL});
}

uint64_t mt_backward_after(const mt_peak_window *window, uint64_t event) {
    size_t next = MT_COUNT_BELOW(window->timeline->backwards, start, event + 1);
    return next < window->timeline->backwards.count ? window->timeline->backwards.items[next].start
                                                    : MT_NEVER;
}

mt_site mt_site_of_allocation(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_site_of(window->trace->reader, allocation->context->facts);
}

mt_tensor_kind mt_kind_of_allocation(const mt_peak_window *window, const mt_allocation *allocation) {
    return mt_tensor_kind_of(window->trace->reader, allocation->shape, allocation->role);
}

bool mt_is_made_under(const mt_peak_window *window, const mt_allocation *allocation, const char *file,
                      const char *function) {
    const mt_reader *reader = window->trace->reader;
    for (uint64_t id = allocation->context->facts->python; id;) {
        const mt_python_frame *frame = mt_definition(reader, MT_PYTHON_FRAME, id);
        if (mt_starts_with(mt_string(reader, frame->function), function) &&
            strstr(mt_string(reader, frame->file), file))
            return true;
        id = frame->caller;
    }
    return false;
}
