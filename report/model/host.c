#include "report/model/host.h"

const char *const mt_host_kind_names[MT_HOST_KINDS] = {"private", "shared", "pinned", "mapped_file"};

const mt_host_figures *mt_highest_sample(const mt_host *host, size_t first, size_t count) {
    const mt_host_figures *course = host->course.items, *highest = &course[first];
    for (size_t i = first; i < first + count && i < host->course.count; i++)
        highest = course[i].total > highest->total ? &course[i] : highest;
    return highest;
}

void mt_host_tensors_free(mt_host_tensors *tensors) {
    mt_site_rows_free(&tensors->sites);
    free(tensors->tensors.items);
}

void mt_host_free(mt_host *host) {
    if (!host)
        return;
    mt_host_tensors_free(&host->tensors);
    free(host->course.items);
    free(host->processes.items);
    free(host->notes.items);
    free(host);
}
