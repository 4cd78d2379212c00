/* Says that a memory pool slept, since the figures then differ from PyTorch's own. */
#include "report/query/moments/breakdown.h"

#include "report/query/symbols/sites.h"

static bool is_sleeper(const mt_query *query, const mt_cuda_row *row) {
    return row->kind == MT_MEMORY_ASLEEP && query->trace->contexts[row->context].device == query->device;
}

/* The most that was asleep at once. Its example is the segment that fell asleep last by then. */
static int64_t most_asleep(const mt_query *query, const mt_cuda_row **example) {
    MT_LIST(const mt_cuda_row *) open = {0};
    int64_t now = 0, most = 0;
    uint64_t next_waking = MT_NEVER;
    MT_EACH_IN_TABLE(row, &query->index->tables, query->index->cuda_rows) {
        if (!is_sleeper(query, row))
            continue;
        if (next_waking < row->born) {
            size_t kept = 0;
            next_waking = MT_NEVER;
            MT_EACH_POINTER(earlier, open) {
                if (earlier->died < row->born) {
                    now -= (int64_t)earlier->size;
                } else {
                    open.items[kept++] = earlier;
                    next_waking = mt_smaller(next_waking, earlier->died);
                }
            }
            open.count = kept;
        }
        *MT_APPEND(open) = row;
        next_waking = mt_smaller(next_waking, row->died);
        now += (int64_t)row->size;
        *example = now > most ? row : *example;
        most = mt_higher(most, now);
    }
    free((void *)open.items);
    return most;
}

void mt_summarise_sleep(const mt_query *query, mt_gpu *gpu) {
    const mt_cuda_row *example = NULL;
    int64_t most = most_asleep(query, &example), now = gpu->moment.off_card[MT_MEMORY_ASLEEP];
    if (!example)
        return;
    mt_site site = mt_site_of(query->trace->reader, query->trace->contexts[example->context].facts);
    gpu->max_asleep = most;
    *MT_APPEND(gpu->summary) = gpu->sleep_note = mt_format(
        "%s of a memory pool %s: %s took it off the card. PyTorch's counters include a pool that is "
        "asleep, and these figures do not.",
        mt_size_words(now ? now : most), now ? "is asleep" : "was asleep at another time",
        mt_site_words(&site));
}
