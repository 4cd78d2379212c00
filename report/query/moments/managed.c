/* Says that a library keeps managed memory, as a paged optimizer does for its state. No figure counts that,
 * and it may be made only after the peak. */
#include "report/query/moments/breakdown.h"

#include "report/query/symbols/sites.h"

enum { WORTH_A_NOTE = 64 << 20 };

void mt_summarise_managed(mt_query *query, mt_gpu *gpu) {
    const mt_cuda_row *largest = NULL;
    MT_EACH_IN_TABLE(row, &query->index->tables, query->index->cuda_rows) {
        if (row->kind != MT_MEMORY_MANAGED || row->segment_since != MT_NEVER || row->born >= query->end_at ||
            row->died < query->end_at || query->trace->contexts[row->context].device != query->device)
            continue;
        gpu->managed += (int64_t)row->size;
        largest = largest && largest->size >= row->size ? largest : row;
    }
    if (!largest || gpu->managed < WORTH_A_NOTE || !gpu->has_allocator)
        return;
    const mt_context *context = query->trace->contexts[largest->context].facts;
    mt_site site = mt_site_of(query->trace->reader, context);
    bool is_state = mt_span_of(query->timeline, largest->born)->phase == MT_PHASE_OPTIMIZER;
    *MT_APPEND(gpu->summary) = gpu->managed_note =
        mt_format("%s %s of managed memory, made at %s. CUDA keeps that on the card while there is room, and "
                  "otherwise in RAM, which is slow.",
                  is_state ? "The optimizer's state is paged: it takes a further" : "The job also has",
                  mt_size_words(gpu->managed), mt_site_words(&site));
}
