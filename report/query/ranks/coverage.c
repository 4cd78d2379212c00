/* Which of a job's ranks a run should hold, and which it does. */
#include "report/query/ranks/ranks.h"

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
    MT_EACH_POINTER(list, *lists)
        if (mt_list_has_rank(list, rank, rank))
            return true;
    return false;
}

void mt_call_roll(const mt_roll *roll, mt_coverage *coverage) {
    mt_keys present = {0}, known_lists = {0};
    mt_sentences lists = {0};
    coverage->world_size = MT_UNKNOWN;
    MT_EACH(entry, *roll)
        if (!entry->is_worker)
            coverage->world_size = mt_higher(coverage->world_size, entry->world_size);
    int64_t ranks = coverage->world_size;
    MT_EACH(entry, *roll) {
        coverage->lacks_workers |= entry->tells_of_removal;
        /* A launcher that made tensors is a lone rank 0, and must not stand in for the job's. */
        if (entry->is_worker || (entry->world_size == 1 && coverage->world_size > 1))
            continue;
        mt_key_number(&present, &entry->rank, sizeof entry->rank);
        ranks = mt_higher(ranks, entry->rank); /* Even with no size, those below it exist. */
        if (!entry->is_attached)               /* An attach is meant to record only the rank that it names. */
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
