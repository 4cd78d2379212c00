#include "report/index/revisit.h"

#include "base/progress.h"
#include "report/runs/run.h"

enum { USUAL_PASSES = 4 };

mt_error mt_revisit(mt_gpu *gpu, mt_visitor *visit, void *argument) {
    mt_trace trace;
    mt_error error = mt_read_error(gpu->trace, mt_trace_open(gpu->trace, &trace));
    if (error)
        return error;
    trace.last_position = gpu->events;
    if (mt_is_cpu(gpu))
        mt_view_host(&trace);
    mt_begin_progress("Following the run", mt_file_size(gpu->trace) * USUAL_PASSES);
    mt_survey survey;
    mt_read_status status = mt_survey_trace(&trace, NULL, &survey);
    if (status == MT_READ_OK)
        status = survey.events < gpu->events ? MT_READ_CUT : visit(&trace, &survey, gpu, argument);
    mt_end_progress();
    error = mt_read_error(gpu->trace, status);
    mt_survey_free(&survey);
    mt_trace_close(&trace);
    return error;
}
