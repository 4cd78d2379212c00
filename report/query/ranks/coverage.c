#include "report/query/ranks/coverage.h"

#include "base/rank_list.h"
#include "report/runs/run.h"

/* A damaged trace may claim any size. No job has more. */
enum { MOST_RANKS = 1 << 20 };

mt_roll_entry mt_roll_entry_of(const mt_reader *reader) {
    const char *chosen = mt_property(reader, "chosen_ranks");
    return (mt_roll_entry){mt_number_property(reader, "rank", 0),
                           mt_number_property(reader, "world_size", MT_UNKNOWN),
                           mt_intern(chosen && mt_is_rank_list(chosen) ? chosen : "all"),
                           mt_is_of_worker(reader),
                           mt_property(reader, "attached") != NULL,
                           mt_property(reader, MT_WORKERS_REMOVED) != NULL};
}

static bool was_chosen(const mt_sentences *lists, int64_t rank) {
    for (size_t i = 0; i < lists->count; i++)
        if (mt_list_has_rank(lists->items[i], rank, rank))
            return true;
    return false;
}

static int64_t largest_world(const mt_roll *roll) {
    int64_t size = MT_UNKNOWN;
    for (size_t i = 0; i < roll->count; i++)
        if (!roll->items[i].is_worker && roll->items[i].world_size > size)
            size = roll->items[i].world_size;
    return size;
}

void mt_call_roll(const mt_roll *roll, mt_coverage *coverage) {
    mt_keys present = {0}, known_lists = {0};
    mt_sentences lists = {0};
    int64_t ranks = coverage->world_size = largest_world(roll);
    for (const mt_roll_entry *entry = roll->items; entry < roll->items + roll->count; entry++) {
        coverage->lacks_workers |= entry->tells_of_removal;
        /* A launcher that made tensors is a lone rank 0, and must not stand in for the job's. */
        if (entry->is_worker || (entry->world_size == 1 && coverage->world_size > 1))
            continue;
        mt_key_number(&present, &entry->rank, sizeof entry->rank);
        ranks = entry->rank > ranks ? entry->rank : ranks; /* Even with no size, those below it exist. */
        if (!entry->is_attached) /* An attach is meant to record only the rank that it names. */
            *MT_ROW(lists, known_lists, entry->chosen_ranks) = entry->chosen_ranks;
    }
    for (int64_t rank = 0; rank < ranks && rank < MOST_RANKS; rank++)
        if (was_chosen(&lists, rank) && mt_find_key(&present, &rank, sizeof rank) == SIZE_MAX &&
            coverage->missing++ == 0)
            coverage->first_missing = rank;
    mt_keys_free(&present);
    mt_keys_free(&known_lists);
    free((void *)lists.items);
}
