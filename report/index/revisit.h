/* Opens a GPU's trace again, as it stood when the report was built, for passes that only some outputs need.
 */
#pragma once

#include "base/text.h"
#include "report/index/survey.h"

typedef mt_read_status mt_visitor(const mt_trace *trace, const mt_survey *survey, mt_gpu *gpu,
                                  void *argument);

mt_error mt_revisit(mt_gpu *gpu, mt_visitor *visit, void *argument);
