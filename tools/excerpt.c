#include "tools/excerpt.h"

#include "report/runs/run.h"
#include "trace/excerpt.h"

#include <errno.h>
#include <unistd.h>

mt_error mt_make_excerpt(const char *source, const char *bookmark, const char *path) {
    mt_trace trace;
    mt_error error = mt_read_error(source, mt_trace_open(source, 0, &trace));
    if (error)
        return error;
    if (!mt_write_excerpt(&trace, strtoull(bookmark, NULL, 10), path)) {
        int cause = errno;
        if (cause != EEXIST)
            unlink(path);
        error =
            cause == ESRCH
                ? mt_format("the start of the block is no longer in %s, which reached its size "
                            "limit. Raise MEMTRACE_MAX_SIZE, or run without LD_PRELOAD.",
                            mt_quoted(source))
                : mt_format("cannot write %s (%s). Name another folder.", mt_quoted(path), strerror(cause));
    }
    mt_trace_close(&trace);
    return error;
}
