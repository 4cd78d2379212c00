#include "report/query/label_inference.h"

typedef struct {
    uint64_t round, count;
} tally;

struct mt_label_inference {
    bool *has_examples; /* by context */
    tally *tallies;     /* by the number of their examples; those of another round count as 0 */
    uint64_t round, step;
    mt_row_cursor rows; /* of that step, as far as they have been tallied */
    const mt_span *span;
};

static int by_birth(const void *a, const void *b) {
    return mt_compare(((const mt_example *)a)->born, ((const mt_example *)b)->born);
}

static mt_label_inference *begin(const mt_query *query) {
    mt_labels *labels = &query->index->labels;
    mt_label_inference *inference = mt_allocate(1, sizeof *inference);
    inference->has_examples = mt_allocate(mt_context_count(query), sizeof(bool));
    inference->tallies = mt_allocate(labels->examples.count, sizeof(tally));
    MT_EACH(examples, labels->examples) {
        MT_SORT(examples->list, by_birth);
        inference->has_examples[examples->origin >> 32] = true;
    }
    return inference;
}

/* SIZE_MAX if there are none. */
static size_t number_of_examples(const mt_query *query, const mt_row *row) {
    uint64_t origin = mt_origin(row->context, row->shape);
    return query->inference->has_examples[row->context]
               ? mt_find_key(&query->index->labels.origins, &origin, sizeof origin)
               : SIZE_MAX;
}

/* How many like it, in its step, outlived their phase before it. */
static uint64_t place_of(const mt_query *query, uint64_t born, const mt_span *birth) {
    mt_label_inference *inference = query->inference;
    mt_row_cursor *rows = &inference->rows;
    if (inference->round == 0 || inference->step != birth->step || rows->born >= born) {
        for (inference->span = birth;
             inference->span > query->timeline->spans.items && inference->span[-1].step == birth->step;)
            inference->span--;
        *rows = mt_rows_born(&query->index->rows, inference->span->start, MT_NEVER);
        inference->step = birth->step;
        inference->round++;
    }
    uint64_t place = 0;
    while (mt_next_row(rows)) {
        size_t number = number_of_examples(query, rows->row);
        if (number != SIZE_MAX)
            inference->span = mt_span_from(query->timeline, inference->span, rows->born);
        bool survives = number != SIZE_MAX && rows->born < inference->span->settled &&
                        rows->died >= inference->span->settled;
        tally *alike = survives ? &inference->tallies[number] : NULL;
        if (alike)
            *alike = (tally){inference->round, alike->round == inference->round ? alike->count + 1 : 1};
        place = alike ? alike->count - 1 : 0;
        if (rows->born >= born)
            break;
    }
    return place;
}

mt_label mt_infer_label(mt_query *query, const mt_row *row, uint64_t born, const mt_span *birth) {
    query->inference = query->inference ? query->inference : begin(query);
    size_t number = number_of_examples(query, row);
    if (number == SIZE_MAX)
        return (mt_label){0};
    const mt_examples *examples = &query->index->labels.examples.items[number];
    size_t in_setup = MT_COUNT_BELOW(examples->list, born, query->timeline->end_of_setup);
    size_t count = examples->list.count - in_setup;
    if (count == 0)
        return (mt_label){0};
    uint64_t place = count == 1 || mt_is_mapped_file(query->trace, row) ? 0 : place_of(query, born, birth);
    return examples->list.items[in_setup + place % count].label;
}

void mt_label_inference_free(mt_label_inference *inference) {
    if (!inference)
        return;
    free(inference->has_examples);
    free(inference->tallies);
    free(inference);
}
