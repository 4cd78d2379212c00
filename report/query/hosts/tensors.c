#include "report/query/hosts/tensors.h"

#include "base/parallel.h"
#include "report/query/holders.h"
#include "report/query/moments/breakdown.h"
#include "report/query/symbols/sites.h"

/* The highest serial that a process has received from a creator. A worker's queue is in order. */
typedef struct {
    uint32_t creator, serial;
} receipt;

typedef struct {
    MT_LIST(receipt) rows;
    mt_keys creators;
} receipts;

/* One trace's share. */
typedef struct {
    const mt_host_log *log;
    uint64_t time;
    bool with_stacks;
    receipts received;
    mt_host_allocations live;
    int64_t bytes;
    mt_error error;
} reading;

static void note_receipt(receipts *received, uint32_t creator, uint32_t serial) {
    receipt *row = MT_ROW(received->rows, received->creators, creator);
    *row = (receipt){creator, serial > row->serial ? serial : row->serial};
}

static void free_receipts(receipts *received) {
    free(received->rows.items);
    mt_keys_free(&received->creators);
}

static void list_receipts(reading *of, mt_index *index) {
    MT_EACH_IN_TABLE(block, &index->tables, index->host.shared_blocks) {
        if (block->time <= of->time && block->creator != of->log->pid)
            note_receipt(&of->received, block->creator, block->serial);
    }
}

static uint32_t describe(mt_host_allocations *live, mt_keys *keys, const mt_trace *trace, uint32_t context,
                         uint32_t shape, mt_role role, bool with_stacks) {
    const mt_context *facts = trace->contexts[context].facts;
    const uint64_t key[] = {facts->python, facts->backward_caller, facts->native, shape, role};
    size_t known = keys->count, first = live->descriptions.count - known;
    size_t place = mt_key_number(keys, key, sizeof key);
    if (place != known)
        return (uint32_t)(first + place);
    *MT_APPEND(live->descriptions) =
        (mt_description){mt_site_of(trace->reader, facts), mt_tensor_kind_of(trace->reader, shape, role),
                         mt_stacks_of(trace->reader, facts, with_stacks),
                         .chain = {facts->python, facts->backward_caller, facts->native},
                         .is_shadow = mt_is_of_virtual_gpu(trace->reader, facts)};
    if (MT_LAST(live->descriptions)->is_shadow) /* A real run has no such tensor, so no line is to blame. */
        MT_LAST(live->descriptions)->site =
            (mt_site){.at.function = mt_intern("(values kept by the virtual GPU)")};
    return (uint32_t)(first + place);
}

static void list_tensors(reading *of, mt_query *query, uint64_t position) {
    mt_allocations tensors = mt_allocations_at(query, position);
    mt_changes clock = mt_changes_of(query->index, MT_MAX_DEVICES);
    mt_keys keys = {0};
    MT_EACH(tensor, tensors) {
        const mt_note *note = mt_note_of(&query->index->labels, tensor->note);
        uint32_t description = describe(&of->live, &keys, query->trace, tensor->context->id, tensor->shape,
                                        of->log->is_loader ? MT_INPUTS : tensor->role, of->with_stacks);
        mt_holder *holder = &of->live.descriptions.items[description].holder;
        if (!holder->path)
            *holder = mt_holder_of(query, tensor, position);
        mt_seek(&clock, tensor->born + 1);
        *MT_APPEND(of->live.blocks) =
            (mt_host_allocation){tensor->bytes,     of->log->began_at + clock.microseconds,
                                 tensor->host_kind, note->creator,
                                 note->serial,      .description = description};
        of->bytes += tensor->bytes;
    }
    mt_keys_free(&keys);
    free(tensors.items);
}

/* A running job may remove the traces of its workers that have ended. */
static mt_error begin_query(const mt_host_log *log, mt_query **query) {
    mt_error error = mt_begin_query(log->index, MT_HOST_DEVICE, query);
    return error && mt_has_vanished(log->index->path) ? NULL : error;
}

static void read_one(size_t number, void *readings) {
    reading *of = (reading *)readings + number;
    mt_query *query;
    of->error = begin_query(of->log, &query);
    if (!query)
        return;
    uint64_t position =
        of->time < of->log->began_at ? 0 : mt_position_at(query->index, of->time - of->log->began_at);
    const mt_span *span = mt_span_at(query->timeline, position);
    of->live.step = span->step;
    of->live.phase = of->log->has_blocks && mt_is_recomputing_at(query->index, position) ? MT_PHASE_RECOMPUTE
                                                                                         : span->phase;
    list_receipts(of, query->index);
    list_tensors(of, query, position);
    mt_end_query(query);
}

typedef struct {
    const mt_host_log *creator;
    mt_keys wanted;             /* serials */
    uint64_t queued_from, time; /* the first serial that may be in its queue at that time; or MT_NEVER */
    MT_LIST(mt_shared_block) found;
} search;

static void find_creations(search *among, mt_index *index) {
    MT_EACH_IN_TABLE(block, &index->tables, index->host.shared_blocks) {
        if (block->creator == among->creator->pid &&
            (mt_find_key(&among->wanted, &block->serial, sizeof block->serial) != SIZE_MAX ||
             (block->serial >= among->queued_from && block->time <= among->time)))
            *MT_APPEND(among->found) = *block;
    }
}

static void apply_creations(const search *among, const mt_trace *trace, bool with_stacks,
                            mt_host_allocations *live) {
    mt_keys descriptions = {0}, serials = {0};
    MT_EACH(made, among->found) {
        mt_key_number(&serials, &made->serial, sizeof made->serial);
        if (mt_find_key(&among->wanted, &made->serial, sizeof made->serial) == SIZE_MAX)
            *MT_APPEND(live->blocks) =
                (mt_host_allocation){(int64_t)made->size,           made->time,   MT_HOST_SHARED,
                                     (uint32_t)among->creator->pid, made->serial, .is_queued = true};
    }
    MT_EACH(block, live->blocks) {
        size_t place = block->creator == among->creator->pid
                           ? mt_find_key(&serials, &block->serial, sizeof block->serial)
                           : SIZE_MAX;
        if (place == SIZE_MAX)
            continue;
        const mt_shared_block *made = &among->found.items[place];
        mt_description known = block->is_queued
                                   ? (mt_description){.tensor = {MT_INPUTS, MT_UNKNOWN, .dtype = NULL}}
                                   : live->descriptions.items[block->description];
        block->description = describe(live, &descriptions, trace, made->context, made->shape,
                                      among->creator->is_loader ? MT_INPUTS : known.tensor.role, with_stacks);
        mt_description *about = &live->descriptions.items[block->description];
        about->tensor = made->shape ? about->tensor : known.tensor;
        if (!about->site.user.file) /* A spawned worker's stack does not lead back to the script. */
            about->site.user = known.site.user;
    }
    mt_keys_free(&descriptions);
    mt_keys_free(&serials);
}

static mt_error ask_creator(search *among, bool with_stacks, mt_host_allocations *live) {
    mt_query *query;
    mt_error error = begin_query(among->creator, &query);
    if (query) {
        find_creations(among, query->index);
        apply_creations(among, query->trace, with_stacks, live);
    }
    mt_end_query(query);
    free(among->found.items);
    mt_keys_free(&among->wanted);
    return error;
}

static mt_error ask_creators(const mt_machine *machine, const receipts *received, uint64_t time,
                             bool with_stacks, mt_host_allocations *live) {
    MT_LIST(search) searches = {0};
    mt_keys keys = {0};
    MT_EACH(block, live->blocks) {
        const mt_host_log *creator =
            block->creator ? mt_log_of(machine, block->creator, block->born_at) : NULL;
        if (!creator)
            continue;
        search *among = MT_ROW(searches, keys, creator);
        among->creator = creator;
        among->queued_from = MT_NEVER;
        mt_key_number(&among->wanted, &block->serial, sizeof block->serial);
    }
    for (size_t i = 0; received && i < machine->logs.count; i++) {
        const mt_host_log *log = machine->logs.items[i];
        if (!log->is_loader || !mt_was_alive_at(log, time))
            continue;
        size_t row = mt_find_key(&received->creators, &(uint32_t){(uint32_t)log->pid}, sizeof(uint32_t));
        search *among = MT_ROW(searches, keys, log);
        *among = (search){log, among->wanted,
                          row < received->rows.count ? received->rows.items[row].serial + UINT64_C(1) : 0,
                          .time = time};
    }
    mt_error error = NULL;
    MT_EACH(among, searches) {
        mt_error own = ask_creator(among, with_stacks, live);
        error = error ? error : own;
    }
    mt_keys_free(&keys);
    free(searches.items);
    return error;
}

static void join(mt_host_allocations *all, mt_keys *mapped, reading *part) {
    uint32_t first = (uint32_t)all->descriptions.count;
    MT_EXTEND(all->descriptions, part->live.descriptions);
    size_t earlier = mapped->count; /* One process may map a file several times, in different parts. */
    for (size_t i = 0; i < part->live.blocks.count; i++) {
        mt_host_allocation block = part->live.blocks.items[i];
        const int64_t key[] = {block.creator, block.serial, block.bytes};
        bool is_mapped = block.kind == MT_HOST_SHARED || block.kind == MT_HOST_FILE;
        block.description += first;
        if (!is_mapped || mt_key_number(mapped, key, sizeof key) >= earlier)
            *MT_APPEND(all->blocks) = block;
    }
    free(part->live.descriptions.items);
    free(part->live.blocks.items);
}

/* Ranks come first, since they know a shared block's role. One with no blocks still gives the step. */
static reading *choose_readings(const mt_machine *machine, const mt_host_log *only, reading wanted,
                                size_t *count) {
    MT_LIST(reading) chosen = {0};
    for (int takes_workers = 0; takes_workers <= 1; takes_workers++) {
        MT_EACH_POINTER(log, machine->logs) {
            wanted.log = log;
            bool is_of_use = only ? wanted.log == only
                                  : mt_was_alive_at(wanted.log, wanted.time) &&
                                        (wanted.log->has_blocks || chosen.count == 0 ||
                                         (wanted.log->steps > 0 && MT_LAST(chosen)->log->steps == 0));
            if (is_of_use && wanted.log->is_worker == takes_workers)
                *MT_APPEND(chosen) = wanted;
        }
    }
    *count = chosen.count;
    return chosen.items;
}

static bool says_more(const reading *part, const reading *than) {
    bool trains = part->log->steps > 0;
    return !part->log->is_worker && (trains != (than->log->steps > 0) ? trains : part->bytes > than->bytes);
}

mt_error mt_host_allocations_at(const mt_machine *machine, const mt_host_log *only, uint64_t time,
                                bool with_stacks, mt_host_allocations *live) {
    *live = (mt_host_allocations){0};
    size_t count;
    reading *readings =
        choose_readings(machine, only, (reading){.time = time, .with_stacks = with_stacks}, &count);
    mt_in_parallel(count, read_one, readings);
    mt_error error = NULL;
    mt_keys mapped = {0};
    receipts received = {0};
    const reading *leading = readings;
    for (size_t i = 0; i < count; i++) {
        reading *part = &readings[i];
        error = error ? error : part->error;
        leading = says_more(part, leading) ? part : leading;
        live->step = leading->live.step;
        live->phase = leading->live.phase;
        join(live, &mapped, part);
        MT_EACH(row, part->received.rows)
            note_receipt(&received, row->creator, row->serial);
        free_receipts(&part->received);
    }
    if (!error)
        error = ask_creators(machine, only ? NULL : &received, time, with_stacks, live);
    free_receipts(&received);
    mt_keys_free(&mapped);
    free(readings);
    return error;
}

mt_error mt_site_of_worst_rounding(const mt_machine *machine, const mt_host_log *log, mt_site *site) {
    mt_query *query;
    mt_error error = begin_query(log, &query);
    if (!query)
        return error;
    *site = mt_site_of(query->trace->reader, query->trace->contexts[log->rounding.context].facts);
    mt_end_query(query);
    mt_host_allocations one = {0};
    *MT_APPEND(one.descriptions) = (mt_description){.site = *site};
    *MT_APPEND(one.blocks) = (mt_host_allocation){
        .born_at = MT_NEVER, .creator = log->rounding.creator, .serial = log->rounding.serial};
    error = ask_creators(machine, NULL, MT_NEVER, false, &one);
    *site = one.descriptions.items[one.blocks.items[0].description].site;
    mt_host_allocations_free(&one);
    return error;
}

mt_host_tensors mt_sum_host_allocations(mt_host_allocations *live) {
    mt_host_tensors sum = {0};
    mt_keys sites = {0}, kinds = {0};
    MT_EACH(block, live->blocks) {
        mt_description *about = &live->descriptions.items[block->description];
        sum.bytes += block->bytes;
        sum.queued += block->is_queued ? block->bytes : 0;
        sum.kinds[block->kind] += block->bytes;
        sum.roles[about->tensor.role] += block->bytes;
        mt_site_row *row = MT_ROW(sum.sites, sites, about->site);
        if (row->bytes == 0) {
            *row = (mt_site_row){.site = about->site, .stacks = about->stacks};
            about->stacks = (mt_stacks){0};
        }
        row->bytes += block->bytes;
        row->roles[about->tensor.role] += block->bytes;
        mt_tensor_row *alike = MT_ROW(sum.tensors, kinds, about->tensor);
        *alike = (mt_tensor_row){alike->bytes + block->bytes, about->tensor, alike->count + 1};
    }
    mt_keys_free(&sites);
    mt_keys_free(&kinds);
    MT_SORT(sum.sites, mt_largest_first);
    MT_SORT(sum.tensors, mt_largest_first);
    return sum;
}

void mt_host_allocations_free(mt_host_allocations *live) {
    MT_EACH(description, live->descriptions)
        mt_stacks_free(&description->stacks);
    free(live->descriptions.items);
    free(live->blocks.items);
}
