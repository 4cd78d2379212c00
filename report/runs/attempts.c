/* When torchrun restarts a job, every attempt writes its traces to the one folder. */
#include "report/runs/run.h"

#include "base/parallel.h"

/* A trace, with the properties that base/attempt.h describes. It has no agent unless torchrun started it. */
typedef struct {
    const char *path, *agent, *rendezvous;
    int64_t restarts, local_rank, worker_start, rank, world_size, began_at;
    bool is_worker, is_earlier;
    size_t start; /* its place in the list of starts, if it has an agent */
} member;

typedef MT_LIST(member) members;

/* One that cannot be read is kept, so that the pass which reads it says what is wrong. */
static void read_member(size_t number, void *all) {
    member *own = (member *)all + number;
    mt_reader *reader;
    if (mt_reader_open(own->path, &reader) != MT_READ_OK)
        return;
    own->agent = mt_intern(mt_property(reader, "agent"));
    own->rendezvous = mt_intern(mt_property(reader, "rendezvous"));
    own->restarts = mt_number_property(reader, "restarts", 0);
    own->rank = mt_number_property(reader, "rank", 0);
    own->local_rank = mt_number_property(reader, "local_rank", -1);
    own->local_rank = own->local_rank < 0 ? own->rank : own->local_rank;
    own->worker_start = mt_number_property(reader, "worker_start", 0);
    own->world_size = mt_number_property(reader, "world_size", -1);
    own->began_at = mt_number_property(reader, "unix_microseconds", 0);
    own->is_worker = mt_is_of_worker(reader);
    mt_reader_close(reader);
}

/* One member for each process that an agent started, so that DataLoaders' workers add nothing to compare. */
static members list_starts(members *all) {
    members starts = {0};
    mt_keys keys = {0};
    MT_EACH(each, *all) {
        const int64_t key[] = {(int64_t)(intptr_t)each->agent, each->restarts, each->local_rank,
                               each->worker_start};
        if (!each->agent)
            continue;
        member *start = MT_ROW(starts, keys, key);
        each->start = (size_t)(start - starts.items);
        if (!start->agent || start->is_worker)
            *start = *each;
    }
    mt_keys_free(&keys);
    return starts;
}

static bool is_restart_of(const member *later, const member *own) {
    return later->agent == own->agent &&
           (later->restarts > own->restarts ||
            (later->local_rank == own->local_rank && later->worker_start > own->worker_start));
}

/* A node that was lost restarts nothing. The others go on with its ranks, or with fewer. */
static bool replaces_lost_node(const member *later, const member *own) {
    return !later->is_earlier && later->agent != own->agent && later->rendezvous == own->rendezvous &&
           later->began_at > own->began_at &&
           (later->rank == own->rank ||
            (later->world_size > 0 && own->world_size > 0 && later->world_size != own->world_size));
}

/* Returns the most attempts that any one rank had before its last. */
static int64_t mark_earlier(members *starts) {
    int64_t most = 0;
    MT_EACH(own, *starts) {
        int64_t successors = 0;
        MT_EACH(other, *starts) {
            own->is_earlier |= is_restart_of(other, own);
            successors += is_restart_of(other, own) && other->local_rank == own->local_rank;
        }
        most = successors > most ? successors : most;
        most = own->restarts > most ? own->restarts : most;
    }
    MT_EACH(own, *starts)
        MT_EACH(other, *starts)
            own->is_earlier |= most > 0 && replaces_lost_node(other, own);
    return most;
}

int64_t mt_keep_last_attempt(mt_paths *traces) {
    members all = {0};
    MT_EACH_POINTER(path, *traces)
        MT_APPEND(all)->path = path;
    mt_in_parallel(all.count, read_member, all.items);
    members starts = list_starts(&all);
    int64_t earlier = mark_earlier(&starts);
    traces->count = 0;
    MT_EACH(each, all)
        if (earlier == 0 || !each->agent || !starts.items[each->start].is_earlier)
            traces->items[traces->count++] = each->path;
    free(starts.items);
    free(all.items);
    return earlier;
}
