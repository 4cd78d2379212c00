#include "report/render/text/parts.h"

enum { SITES_SHOWN = 5, MODULES_SHOWN = 3, TENSORS_SHOWN = 4, LONGEST_FUNCTION = 24, BAR_WIDTH = 36 };

void mt_put_heading(const mt_terminal *terminal, const char *heading) {
    fputc('\n', terminal->out);
    mt_put_paragraph(terminal, MT_BOLD, heading);
}

void mt_put_row_size(const mt_terminal *terminal, int64_t bytes, bool is_signed) {
    mt_style style = !is_signed || bytes == 0 ? MT_PLAIN : bytes < 0 ? MT_GREEN : MT_RED;
    const char *sign = !is_signed || bytes == 0 ? "" : bytes < 0 ? "-" : "+";
    mt_put(terminal, style,
           mt_format(" %*s  ", MT_SIZE_WIDTH, mt_format("%s%s", sign, mt_size_words(bytes))));
}

void mt_put_named_row(const mt_terminal *terminal, int64_t bytes, bool is_signed, const char *name,
                      const char *remark) {
    mt_put_row_size(terminal, bytes, is_signed);
    mt_put(terminal, MT_PLAIN, mt_fitted(name, terminal->width - MT_ROW_START - mt_columns(remark)));
    mt_put(terminal, MT_DIM, remark);
    fputc('\n', terminal->out);
}

void mt_put_share_row(const mt_terminal *terminal, int64_t bytes, const char *name, int64_t total,
                      int64_t longest) {
    mt_put_row_size(terminal, bytes, false);
    mt_put_cell(terminal, MT_PLAIN, name, MT_ROLE_WIDTH + 1);
    const char *bar = mt_bar(terminal, (double)bytes / (double)longest, BAR_WIDTH);
    fprintf(terminal->out, "%3.0f%%%s", 100 * (double)bytes / (double)total, *bar ? "  " : "");
    mt_put(terminal, MT_BLUE, bar);
    fputc('\n', terminal->out);
}

void mt_put_facts(const mt_terminal *terminal, const mt_gpu *gpu) {
    const char *facts = mt_facts_sentence(gpu), *settings = mt_settings_sentence(gpu);
    mt_put_paragraph(terminal, MT_PLAIN, settings ? mt_format("%s %s", facts, settings) : facts);
}

void mt_put_caveats(const mt_terminal *terminal, const mt_report *report, mt_style style) {
    mt_caveats caveats = mt_caveats_of(report, report->lead);
    MT_EACH(caveat, caveats)
        mt_put_paragraph(terminal, caveat->is_grave ? MT_RED : style, caveat->text);
    free(caveats.items);
    if (report->is_virtual)
        mt_put_paragraph(terminal, MT_DIM, MT_PREDICTION_NOTICE);
}

/* Without PyTorch there are no roles. */
static bool is_of_library(const mt_site_row *row) {
    return row->library && !row->roles[MT_WORKSPACE];
}

static void put_site(const mt_terminal *terminal, const mt_site_row *row, bool is_signed) {
    const mt_site *site = &row->site;
    const char *detail = site->at.function && site->at.file
                             ? mt_format(" in %s", mt_fitted(site->at.function, LONGEST_FUNCTION))
                             : "";
    if (site->user.file && site->user.file != site->at.file)
        detail = mt_format(" from %s", mt_fitted(basename(mt_location_words(&site->user)), LONGEST_FUNCTION));
    else if (row->node && mt_main_role(row) != MT_ACTIVATIONS)
        detail = mt_format(" (%s)", mt_fitted(row->node, LONGEST_FUNCTION));
    int room = terminal->width - MT_ROW_START - (MT_ROLE_WIDTH + 2);
    if (mt_columns(".../") + mt_columns(basename(mt_location_words(&site->at))) + mt_columns(detail) > room)
        detail = "";
    mt_put_row_size(terminal, row->bytes, is_signed);
    const char *role = mt_roles[mt_main_role(row)].name;
    const char *what = is_of_library(row) ? row->library
                       : row->library && mt_main_role(row) == MT_WORKSPACE
                           ? mt_format("%s %s", row->library, role)
                           : role;
    mt_put_cell(terminal, MT_DIM, mt_fitted(what, MT_ROLE_WIDTH), MT_ROLE_WIDTH + 2);
    mt_put(terminal, MT_PLAIN, mt_fitted(mt_location_words(&site->at), room - mt_columns(detail)));
    mt_put(terminal, MT_DIM, detail);
    fputc('\n', terminal->out);
}

static void put_stack(const mt_terminal *terminal, const char *title, const mt_frames *frames) {
    if (frames->count > 0)
        mt_put(terminal, MT_DIM, mt_format("      %s, innermost first:\n", title));
    for (size_t i = 0; i < frames->count; i++)
        fprintf(terminal->out, "        %s  %s\n",
                mt_printable(frames->items[i].function ? frames->items[i].function : "?"),
                mt_printable(mt_location_words(&frames->items[i])));
}

void mt_put_stacks(const mt_terminal *terminal, const mt_stacks *stacks) {
    put_stack(terminal, "Python", &stacks->python);
    put_stack(terminal, "Native", &stacks->native);
}

void mt_put_sites(const mt_terminal *terminal, const mt_site_rows *sites, bool is_signed) {
    if (sites->count > 0)
        mt_put_heading(
            terminal,
            mt_format("%s, with %s", is_signed ? "Sites that changed most" : "Largest sites",
                      is_of_library(sites->items) ? "what asked for the memory" : "their main role"));
    if (sites->count > 0 && sites->items->stacks.python.count + sites->items->stacks.native.count > 0)
        mt_put(terminal, MT_DIM,
               "  A site may have many stacks. Each shows its largest; export --format folded has all.\n");
    MT_EACH(row, *MT_FIRST(*sites, SITES_SHOWN)) {
        put_site(terminal, row, is_signed);
        mt_put_stacks(terminal, &row->stacks);
    }
}

void mt_put_modules(const mt_terminal *terminal, const mt_module_rows *groups, bool is_signed) {
    if (groups->count > 0)
        mt_put_heading(terminal, is_signed ? "Modules that changed most" : "Largest modules");
    MT_EACH(group, *MT_FIRST(*groups, MODULES_SHOWN)) {
        const char *count = group->count > 1 ? mt_format(" (%" PRIu64 " modules)", group->count) : "";
        mt_put_named_row(terminal, group->bytes, is_signed, group->name, count);
    }
}

void mt_put_tensors(const mt_terminal *terminal, const mt_tensor_rows *tensors) {
    if (tensors->count > 0)
        mt_put_heading(terminal, "Largest tensors");
    MT_EACH(row, *MT_FIRST(*tensors, TENSORS_SHOWN)) {
        mt_put_row_size(terminal, row->bytes, false);
        mt_put_cell(terminal, MT_DIM, mt_roles[row->kind.role].name, MT_ROLE_WIDTH + 2);
        const char *words =
            mt_format("%" PRIu64 " %s%s", row->count, row->kind.dimensions == MT_UNKNOWN ? "" : "x ",
                      mt_shape_words(&row->kind));
        fprintf(terminal->out, "%s\n",
                mt_fitted(words, terminal->width - MT_ROW_START - (MT_ROLE_WIDTH + 2)));
    }
}
