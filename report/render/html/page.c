#include "report/render/html/page.h"

#include "report/render/html/data.h"

#include <stdio.h>

#define DATA_PLACE "{{data}}"

extern const char mt_page_template[];

/* Inside a script element only "<" can end the data, and in JSON it occurs only in strings. */
static int put_in_script(const char *bytes, size_t size, void *out) {
    for (size_t i = 0; i < size; i++)
        if (bytes[i] == '<')
            fputs("\\u003c", out);
        else
            fputc(bytes[i], out);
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
