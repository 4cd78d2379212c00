/* Host memory grows: tensors pile up, or memory rises though no tensor explains it. */
#include "report/findings/waste/waste.h"

#include "report/query/hosts/leaks.h"

/* The least total rise that is worth a finding. Samples are noisier than tensors, since malloc keeps freed
 * memory. */
enum { LEAST_IN_TENSORS = 8 << 20, LEAST_UNEXPLAINED = 32 << 20 };
enum { FEWEST_STEPS_FOR_TENSORS = 4, FEWEST_STEPS_FOR_SAMPLES = 7 };

/* What malloc keeps mostly levels off, so it is a finding only once it has lasted and matters. */
enum { LASTING_STEPS = 50, MEMORY_IN_HEAPS = 20 };

/* Each epoch may start new workers, and listing a worker's tensors is slow. */
enum { MOST_WORKERS_READ = 64 };

/* The growth of one rank's tensors at one site, or of its processes of one name. */
typedef struct {
    int64_t bytes; /* a step */
    const mt_host_log *rank;
    mt_description about;
    mt_host_kind kind;
    bool is_in_worker, is_loader;
    bool is_kept_by_malloc, is_mere_note;
    const char *name; /* of the processes; NULL if it is tensors that grow */
    int64_t pid, count;
    uint64_t from, until;
} growth;

typedef MT_LIST(growth) growths;

static void add_leak(const mt_host_allocations *live, mt_host_leak leak, growth found, growths *all) {
    found.bytes = leak.rate;
    found.about = live->descriptions.items[leak.example->description];
    found.kind = leak.example->kind;
    if (!found.about.is_shadow)
        *MT_APPEND(*all) = found;
}

/* The RAM that was free when the growth began. */
static int64_t room_for_deques(const mt_machine *machine, const growth *of) {
    const mt_host_figures *first = mt_highest_between(machine, of->from, of->from);
    return first->limit > 0 ? first->room : INT64_MAX;
}

/* Returns whether any leaks. A deque that is filling must not hide a leak beside it. */
static bool add_leaks(const mt_machine *machine, const mt_host_allocations *live, const mt_steps *steps,
                      int64_t rise, growth found, growths *all) {
    mt_host_leak leak = mt_find_host_leak(live, steps, rise, found.bytes, 0), other = {0};
    if (!leak.example)
        return false;
    if (live->descriptions.items[leak.example->description].holder.through & MT_THROUGH_BOUNDED)
        other = mt_find_host_leak(live, steps, rise, 0, room_for_deques(machine, &found));
    if (other.example != leak.example &&
        other.rate * (int64_t)(steps->ends[steps->count - 1].step - steps->ends[0].step) >=
            LEAST_IN_TENSORS) {
        add_leak(live, other, found, all);
        leak.rate -= other.rate;
    }
    add_leak(live, leak, found, all);
    return true;
}

static mt_error look_at_tensors(const mt_machine *machine, const mt_host_log *log, growths *all,
                                mt_sentences *notes, size_t *workers_read) {
    const mt_host_log *rank = mt_rank_of(machine, log);
    mt_steps steps;
    mt_trend trend = {0};
    if (!mt_steps_between(rank, log->began_at, log->alive_until, FEWEST_STEPS_FOR_TENSORS, &steps))
        return NULL;
    /* Batches that come and go in shared memory may hide a rise in the rest. */
    const mt_series *const candidates[] = {&log->tensors, &log->private_tensors, &log->shared_tensors};
    int64_t rate = 0;
    for (size_t i = 0; i < sizeof candidates / sizeof candidates[0] && !rate; i++) {
        trend = (mt_trend){0};
        mt_add_to_trend(&trend, candidates[i], &steps, 1);
        rate = mt_steady_rise(&trend, &steps, LEAST_IN_TENSORS);
    }
    if (!rate || (log->is_worker && (*workers_read)++ >= MOST_WORKERS_READ))
        return NULL;
    mt_host_allocations live;
    uint64_t until = steps.ends[steps.count - 1].time;
    mt_error error = mt_host_allocations_at(machine, log, until, false, &live);
    growth found = {rate,
                    rank,
                    .is_in_worker = log->is_worker,
                    .pid = log->pid,
                    .count = 1,
                    .from = steps.ends[0].time,
                    .until = until};
    if (!error &&
        !add_leaks(machine, &live, &steps, trend.floors[MT_STRETCHES - 1] - trend.floors[0], found, all))
        *MT_APPEND(*notes) =
            mt_format("Tensors in rank %" PRId64 " rise by %s a step, but the oldest are freed: "
                      "that is a queue that is filling, not a leak.",
                      rank->rank, mt_size_words(rate));
    mt_host_allocations_free(&live);
    return error;
}

static void look_at_process(const mt_machine *machine, mt_machine_process *process, const mt_host_log *pace,
                            growths *all) {
    const mt_host_log *rank = process->rank ? process->rank : pace, *own = process->own;
    mt_steps steps;
    if (!mt_steps_between(rank, process->seen_at, process->seen_until, FEWEST_STEPS_FOR_SAMPLES, &steps))
        return;
    uint64_t from = steps.ends[0].time, until = steps.ends[steps.count - 1].time;
    /* The pages that a forked process has copied are counted only now and then. */
    mt_trend trend = {.may_lag = own != rank};
    mt_align_trend(&trend, &process->log.private_bytes, &steps);
    mt_add_to_trend(&trend, &process->log.private_bytes, &steps, 1);
    int64_t least = LEAST_UNEXPLAINED;
    if (own) {
        mt_add_to_trend(&trend, &own->private_tensors, &steps, -1);
        mt_add_to_trend(&trend, &own->pinned[MT_PINNED_IN_ANONYMOUS], &steps, -1);
        /* The series were not read at the same instants. */
        uint64_t first_end = mt_stretch_start(&steps, 1)->time;
        least += mt_series_ceiling(&own->private_tensors, from, first_end) -
                 mt_series_floor(&own->private_tensors, from, first_end);
    }
    growth found = {mt_steady_rise(&trend, &steps, least),
                    rank,
                    .is_in_worker = own != rank,
                    .is_loader = own ? own->is_loader : strcmp(process->log.name, "pt_data_worker") == 0,
                    .name = process->log.name,
                    .pid = process->log.pid,
                    .count = 1,
                    .from = steps.ends[0].time,
                    .until = until};
    if (!found.bytes)
        return;
    int64_t beside_tensors = found.bytes, rise = trend.floors[MT_STRETCHES - 1] - trend.floors[0];
    if (own)
        mt_add_to_trend(&trend, &own->free_in_heap, &steps, -1);
    found.bytes = process->unexplained_growth = mt_steady_rise(&trend, &steps, least);
    if (found.bytes)
        *MT_APPEND(*all) = found;
    if (beside_tensors - found.bytes > beside_tensors / 2 && own && own->free_in_heap.points.count > 0) {
        found.bytes = beside_tensors - found.bytes;
        found.is_kept_by_malloc = true;
        found.is_mere_note = steps.ends[steps.count - 1].step - steps.ends[0].step < LASTING_STEPS ||
                             rise < mt_highest_between(machine, until, until)->limit / MEMORY_IN_HEAPS;
        *MT_APPEND(*all) = found;
    }
}

/* An idle worker gives no sign of life, so two that ran together may seem to end a step or two apart. */
static bool end_together(const growth *a, const growth *b) {
    enum { LENGTH_IN_MARGINS = 4 };
    uint64_t apart = mt_larger(a->until, b->until) - mt_smaller(a->until, b->until);
    return apart <= mt_smaller(a->until - a->from, b->until - b->from) / LENGTH_IN_MARGINS;
}

/* Workers that were alive together add up. Of those that followed one another, the later stand for all. */
static growths join_alike(const growths *all) {
    growths joined = {0};
    mt_keys keys = {0};
    MT_EACH(each, *all) {
        const struct {
            const void *rank, *name;
            uint64_t is_in_worker;
            mt_site site;
        } key = {each->rank, each->name, each->is_in_worker | (uint64_t)each->is_kept_by_malloc << 1,
                 each->about.site};
        growth *row = MT_ROW(joined, keys, key);
        if (row->count && end_together(row, each)) {
            row->bytes += each->bytes;
            row->count++;
        } else if (!row->count || each->until > row->until) {
            *row = *each;
        }
    }
    mt_keys_free(&keys);
    return joined;
}

static const char *who_words(const growth *of) {
    const char *rank =
        of->rank->world_size == 1 ? "the training process" : mt_format("rank %" PRId64, of->rank->rank);
    if (!of->is_in_worker)
        return rank;
    const char *name = of->name && !of->is_loader ? mt_format("%s process", of->name) : "worker";
    return of->count == 1 ? mt_format("a %s (pid %" PRId64 ")", name, of->pid)
                          : mt_format("%" PRId64 " %s%s of %s", of->count, name,
                                      mt_ends_with(name, "s") ? "es" : "s", rank);
}

static mt_advice advice_for(const growth *of) {
    if (of->is_kept_by_malloc)
        return mt_advice_in_words("mmap_threshold",
                                  "Set MALLOC_MMAP_THRESHOLD_=1048576, or preload jemalloc or tcmalloc.");
    if (of->name && of->is_loader)
        return mt_advice_in_words(
            "flat_dataset",
            "A forked worker copies each page of Python objects that it reads. Keep the dataset in NumPy "
            "arrays, tensors or Arrow rather than lists and dicts, and bound any cache.");
    if (of->name)
        return mt_advice_in_words(
            "release_objects",
            "Look for Python objects or NumPy arrays that pile up, with tracemalloc or memray.");
    mt_cure cure = mt_cure_of_holder(&of->about.holder);
    if (cure.action)
        return (mt_advice){cure.kind, mt_format("%s.", cure.action), MT_UNKNOWN, MT_UNKNOWN,
                           .setting = cure.setting};
    if (mt_holder_phrase(&of->about.holder))
        return mt_advice_in_words(
            of->about.tensor.role == MT_INPUTS ? "release_batches" : "release_tensors",
            mt_format(
                of->about.holder.viewed < of->about.holder.bytes / 2 || of->kind == MT_HOST_SHARED
                    ? "Store a .clone() in `%s`, since a slice or a worker's batch holds all of its memory."
                    : "Empty `%s` as you go, or keep numbers in it and write the tensors out.",
                mt_container_of(&of->about.holder)));
    if (of->is_in_worker)
        return mt_advice_in_words("bound_cache",
                                  "Bound what the dataset caches: each worker has a copy of its own.");
    if (of->about.tensor.role == MT_INPUTS)
        return mt_advice_in_words("release_batches",
                                  "Find what keeps each batch: itertools.cycle does, and so does a list of "
                                  "batches or of views of them. To repeat a loader, loop over it again.");
    return mt_advice_in_words("release_tensors", "Find what keeps them, such as a list of outputs or losses, "
                                                 "and keep numbers or write them out instead.");
}

static const char *cause_words(const growth *of) {
    static const char *const kinds[MT_HOST_KINDS] = {"CPU", "shared-memory", "pinned", "mapped"};
    const char *who = who_words(of);
    if (of->is_kept_by_malloc)
        return mt_format("in %s, malloc keeps the memory of freed tensors and does not use it again.", who);
    if (of->name)
        return mt_format("%s %s, and no tensor explains it.", who, of->count == 1 ? "grows" : "grow");
    const mt_tensor_kind *tensor = &of->about.tensor;
    const char *shape = tensor->dimensions == MT_UNKNOWN ? "" : mt_format(" of %s", mt_shape_words(tensor));
    return mt_format(
        "%s keeps %s tensors%s, made at %s. The oldest are never freed, so it is no prefetch queue.%s", who,
        kinds[of->kind], shape, mt_site_words(&of->about.site),
        mt_holder_phrase(&of->about.holder)
            ? mt_format(" They are held by %s.", mt_holder_phrase(&of->about.holder))
            : "");
}

static const char *outlook(const mt_machine *machine, uint64_t time, int64_t rate) {
    const mt_host_figures *then = mt_highest_between(machine, time, time);
    if (then->limit <= 0)
        return "";
    return mt_format(" At that rate the %s still free of %s is gone in about %s more steps.",
                     mt_size_words(then->room), mt_size_words(then->limit),
                     mt_count_words(then->room / rate + 1));
}

static const mt_host_log *longest_running(const mt_machine *machine) {
    const mt_host_log *longest = machine->logs.items[0];
    MT_EACH_POINTER(log, machine->logs)
        longest = log->steps > longest->steps ? log : longest;
    return longest;
}

static mt_error find_host_growth(mt_host_search *search) {
    mt_machine *machine = search->machine;
    mt_sentences *notes = &search->notes;
    growths all = {0};
    mt_error error = NULL;
    size_t workers_read = 0;
    for (size_t i = machine->logs.count; i-- > 0 && !error;)
        error = look_at_tensors(machine, machine->logs.items[i], &all, notes, &workers_read);
    const mt_host_log *pace = longest_running(machine);
    MT_EACH(process, machine->processes)
        look_at_process(machine, process, pace, &all);

    growths joined = join_alike(&all);
    int64_t together = 0;
    MT_EACH(of, joined) {
        of->is_mere_note |= !of->name && !search->killed_at &&
                            mt_stops_within(&of->about.holder, of->bytes, room_for_deques(machine, of));
        together += of->is_mere_note ? 0 : of->bytes;
    }
    MT_EACH(of, joined) {
        if (of->is_mere_note) {
            *MT_APPEND(*notes) = mt_format("Memory rises by %s a step, and may level off: %s %s",
                                           mt_size_words(of->bytes), cause_words(of), advice_for(of).text);
            continue;
        }
        const char *in_all =
            together > of->bytes
                ? mt_format(" With the host's other growth it is %s a step.", mt_size_words(together))
                : "";
        const char *text = mt_format("Host memory grows by %s a step: %s%s%s", mt_size_words(of->bytes),
                                     cause_words(of), in_all, outlook(machine, of->until, together));
        mt_finding *added = MT_APPEND(*search->findings);
        *added =
            (mt_finding){&mt_host_growth_rule.kind, text, of->rank->rank, of->bytes, .site = of->about.site,
                         .holder = of->about.holder};
        added->holder.site = of->about.site;
        mt_add_advice(added, advice_for(of));
    }
    free(all.items);
    free(joined.items);
    return error;
}

const mt_rule mt_host_growth_rule = {{"host_growth", MT_RISING, .is_alarm = true},
                                     .on_host = find_host_growth};
