/* A walk labels tensors only now and then. But steps repeat, so the nth tensor of one context and shape to
 * outlive its phase is what the nth was in a step that was labelled. */
#pragma once

#include "report/query/query.h"

typedef struct mt_label_inference mt_label_inference;

/* For a tensor that no walk saw. The label has no kind if there is no example. It is quickest in order of
 * birth. */
mt_label mt_infer_label(mt_query *query, const mt_row *row, uint64_t born, const mt_span *birth);

/* NULL is allowed. */
void mt_label_inference_free(mt_label_inference *inference);
