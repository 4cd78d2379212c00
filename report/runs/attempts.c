#include "report/runs/attempts.h"

#include "base/parallel.h"

/* A trace, with the properties that base/attempt.h describes. It has no agent unless torchrun started it. */
typedef struct {
    const char *path, *agent, *rendezvous;
    int64_t restarts, local_rank, worker_start, rank, world_size, began_at;
    bool is_worker, is_earlier;
} member;

typedef MT_LIST(member) members;

/* One that cannot be read is kept, so that the pass which reads it says what is wrong. */
static void read_member(size_t index, void *all) {
    member *own = (member *)all + index;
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
static members list_starts(const members *all) {
    members starts = {0};
    mt_keys index = {0};
    for (const member *each = all->items; each < all->items + all->count; each++) {
        const int64_t key[] = {(int64_t)(intptr_t)each->agent, each->restarts, each->local_rank,
                               each->worker_start};
        member *start = each->agent ? MT_ROW(starts, index, key) : NULL;
        if (start && (!start->agent || start->is_worker))
            *start = *each;
    }
    mt_keys_free(&index);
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
    member *end = starts->items + starts->count;
    int64_t most = 0;
    for (member *own = starts->items; own < end; own++) {
        int64_t successors = 0;
        for (const member *other = starts->items; other < end; other++) {
            own->is_earlier |= is_restart_of(other, own);
            successors += is_restart_of(other, own) && other->local_rank == own->local_rank;
        }
        most = successors > most ? successors : most;
        most = own->restarts > most ? own->restarts : most;
    }
    for (member *own = starts->items; most > 0 && own < end; own++)
        for (const member *other = starts->items; other < end && !own->is_earlier; other++)
            own->is_earlier = replaces_lost_node(other, own);
    return most;
}

static bool is_of_earlier_start(const members *starts, const member *own) {
    for (const member *start = starts->items; start < starts->items + starts->count; start++)
        if (start->agent == own->agent && start->restarts == own->restarts &&
            start->local_rank == own->local_rank && start->worker_start == own->worker_start)
            return start->is_earlier;
    return false;
}

int64_t mt_keep_last_attempt(mt_paths *traces) {
    members all = {0};
    for (size_t i = 0; i < traces->count; i++)
        MT_APPEND(all)->path = traces->items[i];
    mt_in_parallel(all.count, read_member, all.items);
    members starts = list_starts(&all);
    int64_t earlier = mark_earlier(&starts);
    traces->count = 0;
    for (size_t i = 0; i < all.count; i++)
        if (earlier == 0 || !is_of_earlier_start(&starts, &all.items[i]))
            traces->items[traces->count++] = all.items[i].path;
    free(starts.items);
    free(all.items);
    return earlier;
}
