#include "report/query/holders.h"

#include "report/query/symbols/frames.h"
#include "report/query/symbols/sites.h"

/* A tensor's *age* counts the starts of module calls, and the starts and ends of backward passes, since it
 * was made. From this age on, it is simply old. */
enum { OLD = 9 };

/* A query that studies only the latest steps takes this many of the first searches, and of the last. */
enum { SEARCHES_STUDIED = 6 };

/* What one search said of one tensor. */
typedef struct {
    uint64_t born;
    const mt_held_row *row;
    const mt_search_row *search;
} sighting;

typedef struct {
    uint64_t python, backward_caller, module, shape;
} likeness;

/* The tensors of one likeness, by age. */
typedef struct {
    sighting at[OLD + 1];
    uint64_t lead[OLD + 1]; /* of each one's holder over the others, in that search */
} life_story;

typedef struct mt_holder_tables {
    MT_LIST(sighting) sightings; /* by birth, then by search */
    MT_LIST(life_story) stories;
    mt_keys likenesses;
    mt_holder *holders;               /* by id, once they are asked for */
    struct former_name *former_names; /* by the id of a cycle that the search at exit found */
} tables;

/* What the last search of the running job said of a cycle's tensors. */
typedef struct former_name {
    uint64_t holder; /* the variable's path that held them, or 0 */
    bool had_unnamed, has_newer;
} former_name;

typedef struct mt_largest_part {
    int64_t bytes;
    const mt_context *context;
} largest_part;

static uint64_t tick_at(const mt_query *query, uint64_t position) {
    uint64_t passes = MT_COUNT_BELOW(query->timeline->backwards, start, position + 1);
    bool is_in_pass = passes > 0 && mt_span_of(query->timeline, position)->phase == MT_PHASE_BACKWARD;
    return MT_COUNT_BELOW(query->index->calls, start, position + 1) + 2 * passes - is_in_pass;
}

static likeness likeness_of(const mt_context_traits *context, uint64_t shape) {
    const mt_context *facts = context->facts;
    return (likeness){facts->python, facts->backward_caller, facts->module, shape};
}

static int by_birth(const void *a, const void *b) {
    return mt_compare(((const sighting *)a)->born, ((const sighting *)b)->born);
}

/* Once the script is over or has failed, its variables are not as they were while it ran. */
static bool is_of_running_job(const mt_search_row *search) {
    return search->reason == MT_SEARCH_FOR_GROWTH || search->reason == MT_SEARCH_AT_PEAK;
}

static void add_to_story(const mt_query *query, tables *to, sighting seen, uint64_t now) {
    likeness key = likeness_of(&query->trace->contexts[seen.row->context], seen.row->shape);
    life_story *story = MT_ROW(to->stories, to->likenesses, key);
    uint64_t age = mt_smaller(mt_less(now, tick_at(query, seen.born)), OLD), *lead = &story->lead[age];
    sighting *known = &story->at[age];
    if (known->search == seen.search) { /* The holder of most of them wins, by Boyer and Moore's vote. */
        bool agrees = !*lead || known->row->holder == seen.row->holder;
        *known = agrees ? seen : *known;
        *lead = agrees ? *lead + 1 : *lead - 1;
    } else if (!known->row || seen.search->is_before_backward ||
               (!known->search->is_before_backward && is_of_running_job(seen.search))) {
        *known = seen;
        *lead = 1;
    }
}

static const mt_holder_path *path_of(const mt_query *query, const mt_held_row *row) {
    return mt_definition(query->trace->reader, MT_HOLDER, row->holder);
}

static void find_former_names(const mt_query *query, tables *known) {
    const mt_search_row *last_running = NULL;
    MT_EACH(search, query->index->searches.list)
        last_running = is_of_running_job(search) ? search : last_running;
    const sighting *earlier = NULL;
    MT_EACH(seen, known->sightings) {
        earlier = seen->search == last_running ? seen : earlier;
        if (!last_running || seen->search < last_running || seen->search->reason != MT_SEARCH_AT_EXIT ||
            path_of(query, seen->row)->kind != MT_HELD_BY_CYCLE)
            continue;
        former_name *name = &known->former_names[seen->row->holder];
        if (seen->born >= last_running->position)
            name->has_newer = true;
        else if (earlier && earlier->born == seen->born &&
                 path_of(query, earlier->row)->kind == MT_HELD_BY_VARIABLE)
            name->holder = earlier->row->holder;
        else
            name->had_unnamed = true;
    }
}

static tables *tables_of(mt_query *query) {
    if (query->holders)
        return query->holders;
    const mt_searches *searches = &query->index->searches;
    tables *made = query->holders = mt_allocate(1, sizeof *made);
    size_t ids = mt_definition_count(query->trace->reader, MT_HOLDER) + 1;
    made->holders = mt_allocate(ids, sizeof *made->holders);
    made->former_names = mt_allocate(ids, sizeof *made->former_names);
    MT_EACH(search, searches->list) {
        if (query->studies_from && search == searches->list.items + SEARCHES_STUDIED &&
            searches->list.count > 2 * SEARCHES_STUDIED)
            search = MT_LAST(searches->list) + 1 - SEARCHES_STUDIED;
        uint64_t now = tick_at(query, search->position);
        for (uint64_t i = search->first; i < search->first + search->count; i++) {
            const mt_held_row *row = &searches->held.items[i];
            if (query->trace->contexts[row->context].device != query->device)
                continue;
            *MT_APPEND(made->sightings) = (sighting){row->born, row, search};
            add_to_story(query, made, *MT_LAST(made->sightings), now);
        }
    }
    MT_SORT(made->sightings, by_birth);
    find_former_names(query, made);
    return made;
}

static mt_holder holder_numbered(mt_query *query, uint64_t id) {
    const mt_reader *reader = query->trace->reader;
    mt_holder *holder = &tables_of(query)->holders[id];
    if (holder->path)
        return *holder;
    const mt_holder_path *path = mt_definition(reader, MT_HOLDER, id);
    const char *text = mt_intern(mt_string(reader, path->path)), *file = mt_string(reader, path->file);
    int length = (int)mt_smaller(path->variable_length, strlen(text));
    *holder = (mt_holder){.path = text,
                          .variable = length ? mt_format("%.*s", length, text) : NULL,
                          .collector = mt_text_of(reader, path->collector),
                          .kind = (mt_holder_kind)path->kind,
                          .through = (unsigned)path->through,
                          .root = path->file ? mt_frame_of(reader, path->file, path->function, path->line)
                                             : (mt_frame){0},
                          .is_users = length && !mt_is_installed(file) &&
                                      !mt_is_torch_or_standard(file, mt_property(reader, "torch_folder")) &&
                                      (path->file || !memchr(text, '.', (size_t)length))};
    return *holder;
}

/* PyTorch and NCCL keep these for themselves. */
static mt_holder untraced(const mt_allocation *allocation) {
    bool is_native = allocation->role == MT_WORKSPACE || allocation->role == MT_COMMUNICATION;
    return (mt_holder){allocation->bytes, 1, .kind = is_native ? MT_HELD_BY_NATIVE : MT_HELD_BY_UNKNOWN,
                       .viewed = allocation->bytes};
}

/* A search comes after the OOM or fatal error that it is for, when the exception has taken over the frames
 * that were running. */
static bool was_running(const mt_query *query, const mt_search_row *search, uint64_t position) {
    if (search->reason == MT_SEARCH_AT_EXIT && query->index->ending.exit_status > 0 &&
        query->facts->ooms.count == 0)
        return position != MT_NEVER;
    size_t earlier = MT_COUNT_BELOW(query->facts->ooms, event, search->position);
    return earlier > 0 && position <= query->facts->ooms.items[earlier - 1].event + 1;
}

static bool is_past_last_model_call(const mt_query *query, uint64_t position) {
    if (position >= query->end_at)
        return true;
    const mt_span *span = mt_span_at(query->timeline, position);
    return span == MT_LAST(query->timeline->spans) && span->phase == MT_PHASE_OTHER;
}

/* Once main() returns, a trainer that refers to itself is garbage, and so is all that it holds. While the
 * model still ran, a variable held it. Only a container can have held the tensors that came later as well. */
static uint64_t holder_while_running(mt_query *query, const sighting *seen, uint64_t position) {
    former_name name = tables_of(query)->former_names[seen->row->holder];
    bool was_named = seen->search->reason == MT_SEARCH_AT_EXIT && name.holder && !name.had_unnamed &&
                     (!name.has_newer || strstr(holder_numbered(query, name.holder).path, "[*]"));
    return was_named && !is_past_last_model_call(query, position) ? name.holder : seen->row->holder;
}

static mt_holder holder_by(mt_query *query, const mt_allocation *allocation, const sighting *seen,
                           uint64_t position) {
    if (!seen)
        return untraced(allocation);
    const mt_holder_path *path = path_of(query, seen->row);
    bool is_unwound = path->running && was_running(query, seen->search, position);
    mt_holder holder =
        holder_numbered(query, is_unwound ? path->running : holder_while_running(query, seen, position));
    int64_t asked = allocation->elements * allocation->width;
    holder.bytes = allocation->bytes;
    holder.count = 1;
    holder.viewed = seen->row->unviewed
                        ? mt_higher((asked ? asked : allocation->bytes) - (int64_t)seen->row->unviewed, 0)
                        : allocation->bytes;
    holder.saved_by = mt_text_of(query->trace->reader, seen->row->saved_by);
    holder.is_before_backward = seen->search->is_before_backward;
    if (path->length) {
        uint64_t age =
            mt_less(mt_span_at(query->timeline, seen->search->position)->step, allocation->birth->step);
        holder.steps_to_fill = (double)mt_larger(age, 1) * (double)path->maxlen / (double)path->length;
    }
    holder.is_in_use = seen->row->is_in_use;
    return holder;
}

#define EACH_SIGHTING(seen, tables, allocation)                                                              \
    for (const sighting *(seen) =                                                                            \
             (tables)->sightings.items + MT_COUNT_BELOW((tables)->sightings, born, (allocation)->born);      \
         (seen) && (seen) < (tables)->sightings.items + (tables)->sightings.count &&                         \
         (seen)->born == (allocation)->born;                                                                 \
         (seen)++)

static uint64_t apart(uint64_t a, uint64_t b) {
    return mt_larger(a, b) - mt_smaller(a, b);
}

static const sighting *nearest_sighting(mt_query *query, const mt_allocation *allocation, uint64_t position,
                                        uint64_t *ticks_apart) {
    const sighting *before = NULL, *after = NULL;
    EACH_SIGHTING(seen, tables_of(query), allocation)
    if (seen->search->position < position)
        before = seen;
    else if (!after)
        after = seen;
    uint64_t now = tick_at(query, position);
    uint64_t since = before ? now - tick_at(query, before->search->position) : UINT64_MAX;
    uint64_t until = after ? tick_at(query, after->search->position) - now : UINT64_MAX;
    *ticks_apart = mt_smaller(since, until);
    if (since == until && before && after)
        return position - before->search->position < after->search->position - position ? before : after;
    return since < until ? before : after;
}

mt_holder mt_holder_of(mt_query *query, const mt_allocation *allocation, uint64_t position) {
    if (query->index->searches.held.count == 0 || allocation->is_oom)
        return untraced(allocation);
    uint64_t best;
    const sighting *seen = nearest_sighting(query, allocation, position, &best);
    uint64_t age = mt_smaller(mt_less(tick_at(query, position), tick_at(query, allocation->born)), OLD);
    /* One line may build many models, each with a holder of its own. */
    bool is_individual = allocation->birth->phase == MT_PHASE_SETUP && !allocation->module;
    if (best == 0 || (seen && (age == OLD || is_individual)) || mt_is_weights(allocation->role) ||
        allocation->context->is_older)
        return holder_by(query, allocation, seen, position);
    const tables *known = tables_of(query);
    likeness key = likeness_of(allocation->context, allocation->made_shape);
    size_t story = mt_find_key(&known->likenesses, &key, sizeof key);
    for (uint64_t other = 0; story != SIZE_MAX && other <= OLD; other++) {
        const sighting *alike = &known->stories.items[story].at[other];
        if (alike->row && apart(other, age) < best) {
            best = apart(other, age);
            seen = alike;
        }
    }
    return holder_by(query, allocation, seen, position);
}

mt_holder mt_holder_in_search(mt_query *query, const mt_allocation *allocation, size_t search) {
    EACH_SIGHTING(seen, tables_of(query), allocation)
    if (seen->search == &query->index->searches.list.items[search])
        return holder_by(query, allocation, seen, MT_NEVER);
    return untraced(allocation);
}

void mt_add_holder(mt_holder_sum *sum, mt_holder holder, const mt_allocation *allocation) {
    const uintptr_t key[] = {(uintptr_t)holder.path, holder.kind, (uintptr_t)holder.root.function};
    mt_holder *row = MT_ROW(sum->rows, sum->keys, key), before = *row;
    if (sum->largest.count < sum->rows.count)
        MT_APPEND(sum->largest)->bytes = -1;
    largest_part *largest = &sum->largest.items[row - sum->rows.items];
    if (holder.bytes > largest->bytes) {
        *largest = (largest_part){holder.bytes, allocation->context->facts};
        *row = holder;
    }
    row->bytes = before.bytes + holder.bytes;
    row->count = before.count + holder.count;
    row->viewed = before.viewed + holder.viewed;
}

mt_holders mt_finish_holders(mt_holder_sum *sum, const mt_query *query) {
    for (size_t i = 0; i < sum->rows.count; i++)
        sum->rows.items[i].site = mt_site_of(query->trace->reader, sum->largest.items[i].context);
    free(sum->largest.items);
    mt_keys_free(&sum->keys);
    MT_SORT(sum->rows, mt_largest_first);
    return sum->rows;
}

mt_holders mt_holders_of(mt_query *query, const mt_allocations *live, uint64_t position) {
    mt_holder_sum sum = {0};
    MT_EACH(allocation, *live)
        mt_add_holder(&sum, mt_holder_of(query, allocation, position), allocation);
    return mt_finish_holders(&sum, query);
}

mt_holder_searches mt_list_searches(mt_query *query) {
    mt_holder_searches all = {0};
    for (size_t i = 0; i < query->index->searches.list.count; i++) {
        const mt_search_row *search = &query->index->searches.list.items[i];
        mt_allocations live = mt_allocations_at(query, search->position);
        mt_holder_sum sum = {0};
        MT_EACH(allocation, live)
            mt_add_holder(&sum, mt_holder_in_search(query, allocation, i), allocation);
        const mt_span *span = mt_span_at(query->timeline, search->position);
        if (live.count > 0)
            *MT_APPEND(all) = (mt_holder_search){search->reason, span->step, span->phase,
                                                 search->was_cut_short, mt_finish_holders(&sum, query)};
        free(live.items);
    }
    return all;
}

void mt_holder_tables_free(tables *known) {
    if (!known)
        return;
    free(known->sightings.items);
    free(known->stories.items);
    mt_keys_free(&known->likenesses);
    free(known->holders);
    free(known->former_names);
    free(known);
}
