#include "report/render/html/page.h"

#include "report/render/html/data.h"

#include <stdio.h>

#define DATA_PLACE "{{data}}"

extern const char mt_page_template[];

/* Inside a script element only "<" can end the data, and in JSON it occurs only in strings. */
static int put_in_script(const char *bytes, size_t size, void *out) {
    const char *end = bytes + size;
    for (const char *angle; (angle = memchr(bytes, '<', (size_t)(end - bytes))); bytes = angle + 1) {
        fwrite_unlocked(bytes, 1, (size_t)(angle - bytes), out);
        fputs_unlocked("\\u003c", out);
    }
    fwrite_unlocked(bytes, 1, (size_t)(end - bytes), out);
    return 0;
}

static mt_page render(json_t *data) {
    mt_page page = {0};
    FILE *out = open_memstream(&page.bytes, &page.size);
    if (!out)
        mt_out_of_memory();
    const char *place = strstr(mt_page_template, DATA_PLACE);
    fwrite(mt_page_template, 1, (size_t)(place - mt_page_template), out);
    bool has_failed = json_dump_callback(data, put_in_script, out, JSON_COMPACT) != 0;
    fputs(place + strlen(DATA_PLACE), out);
    has_failed |= ferror(out);
    if (fclose(out) != 0 || has_failed)
        mt_out_of_memory();
    json_decref(data);
    return page;
}

mt_page mt_render_report_page(const mt_report *report) {
    return render(mt_report_page_data(report));
}

mt_page mt_render_diff_page(const mt_diff *diff) {
    return render(mt_diff_page_data(diff));
}
