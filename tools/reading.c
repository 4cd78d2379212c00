#include "tools/reading.h"

mt_error mt_request_from(const mt_arguments *arguments, const char *default_moment,
                         mt_report_request *request) {
    const char *rank = arguments->values[MT_OPTION_RANK], *moment = arguments->values[MT_OPTION_AT];
    *request = (mt_report_request){.rank = MT_UNKNOWN};
    mt_error error = rank ? mt_parse_count("--rank", rank, 0, INT32_MAX, &request->rank) : NULL;
    return error ? error : mt_parse_moment(moment ? moment : default_moment, &request->moment);
}
