/* Every cell is a whole number or a name of ours, so a spreadsheet has nothing to take for a formula. */
#include "report/render/export/exports.h"

void mt_begin_csv(FILE *out, bool names_devices) {
    fputs("rank,step,max_allocated,max_reserved", out);
    for (mt_role role = 0; role < MT_ROLES; role++)
        fprintf(out, ",%s", mt_roles[role].name);
    fputs(names_devices ? ",device,pid\n" : "\n", out);
}

void mt_put_csv_steps(FILE *out, const mt_gpu *gpu, bool names_devices) {
    for (const mt_point *step = gpu->history->points.items + 1; step <= MT_LAST(gpu->history->points);
         step++) {
        fprintf(out, "%" PRId64 ",%" PRIu64 ",%" PRId64 ",%" PRId64, gpu->rank, step->step, step->allocated,
                step->allocated + step->cache);
        for (mt_role role = 0; role < MT_ROLES; role++)
            fprintf(out, ",%" PRId64, step->roles[role]);
        if (names_devices)
            fprintf(out, ",%d,%" PRId64, mt_is_cpu(gpu) ? -1 : (int)gpu->device, gpu->pid);
        fputc('\n', out);
    }
}
