/* What a process holds beside its tensors. */
#include "report/render/text/parts.h"

enum { WORTH_A_ROW = 1 << 20, WORTH_A_HINT = 32 << 20, SEGMENTS_SHOWN = 20, MAP_WIDTH = 24 };

static void put_term(const mt_terminal *terminal, int64_t bytes, const char *name, const char *detail) {
    mt_put_row_size(terminal, bytes, bytes < 0);
    mt_put_cell(terminal, MT_DIM, name, *detail ? MT_ROLE_WIDTH + 1 : 0);
    mt_put(terminal, MT_DIM, mt_fitted(detail, terminal->width - MT_ROW_START - (MT_ROLE_WIDTH + 1)));
    fputc('\n', terminal->out);
}

/* The names of the largest libraries, as many as fit on a row. */
static const char *library_names(const mt_terminal *terminal, const mt_moment *moment) {
    const char *names = "";
    mt_keys listed = {0};
    MT_EACH(row, moment->library_rows) {
        if (!row->library || !mt_is_on_card(row->kind) ||
            !mt_is_new_key(&listed, &row->library, sizeof row->library))
            continue;
        const char *longer = mt_listed(names, mt_printable(row->library));
        if (listed.count > 1 && mt_columns(longer) > terminal->width - MT_ROW_START - (MT_ROLE_WIDTH + 1))
            break;
        names = longer;
    }
    mt_keys_free(&listed);
    return names;
}

static const char *off_card_words(const mt_moment *moment) {
    const char *parts = "";
    for (mt_memory_kind kind = 0; kind < MT_MEMORY_KINDS; kind++)
        if (moment->off_card[kind] >= WORTH_A_ROW && kind != MT_MEMORY_ASLEEP)
            parts = mt_listed(
                parts, mt_format("%s %s", mt_size_words(moment->off_card[kind]), mt_memory_kind_names[kind]));
    return parts;
}

void mt_put_overhead(const mt_terminal *terminal, const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->moment;
    if (moment->cache > 0)
        put_term(terminal, moment->cache, "cache",
                 moment->largest_hole > 0
                     ? mt_format("its largest hole is %s", mt_size_words(moment->largest_hole))
                     : "");
    mt_put_cache_groups(terminal, moment);
    if (moment->libraries > 0)
        put_term(terminal, moment->libraries, "libraries", library_names(terminal, moment));
    if (moment->managed > 0)
        put_term(terminal, -moment->managed, "managed", "counted above, but CUDA can page it out to RAM");
    if (moment->has_process) {
        put_term(terminal, moment->context, "context", "");
        put_term(terminal, moment->unexplained, "unexplained",
                 moment->unexplained >= WORTH_A_HINT && !gpu->is_virtual && !gpu->unseen.count
                     ? "often kernels, which load on first use"
                     : "");
        mt_put_row_size(terminal, moment->process, false);
        bool counts_managed = !gpu->has_allocator && moment->off_card[MT_MEMORY_MANAGED] > 0;
        mt_put(terminal, MT_BOLD, counts_managed ? "in all\n" : "in all, as nvidia-smi counts it\n");
    }
    const char *elsewhere = off_card_words(moment);
    if (*elsewhere)
        mt_put_paragraph(terminal, MT_DIM, mt_format("nvidia-smi leaves out %s.", elsewhere));
    if (gpu->managed_note)
        mt_put_paragraph(terminal, MT_PLAIN, gpu->managed_note);
    if (gpu->sleep_note)
        mt_put_paragraph(terminal, MT_PLAIN, gpu->sleep_note);
}

void mt_put_libraries(const mt_terminal *terminal, const mt_gpu *gpu) {
    const mt_moment *moment = &gpu->moment;
    mt_put_heading(terminal, moment->library_rows.count ? "Other CUDA allocations, with what asked for them"
                                                        : "No other CUDA allocation was seen.");
    MT_EACH(row, moment->library_rows) {
        const char *when = gpu->has_allocator ? mt_format(", %s", mt_when_words(row->step, row->phase)) : "";
        const char *where =
            mt_format("%s (%s%s%s%s)", mt_location_words(&row->site.at), mt_memory_kind_names[row->kind],
                      when, row->range ? ", " : "", row->range ? row->range : "");
        put_term(
            terminal, row->bytes,
            mt_fitted(row->library ? row->library : "unknown", row->count ? MT_ROLE_WIDTH : terminal->width),
            row->count ? where : "");
        mt_put_stacks(terminal, &row->stacks);
    }
}

/* Each cell is a part of the segment: all used, partly used or free. */
static const char *map_of(const mt_terminal *terminal, const mt_segment *segment) {
    static const char *const cells[2][3] = {{".", "+", "#"}, {"·", "▒", "█"}};
    const char *map = "";
    for (uint64_t cell = 0; cell < MAP_WIDTH; cell++) {
        uint64_t start = segment->size * cell / MAP_WIDTH, end = segment->size * (cell + 1) / MAP_WIDTH;
        uint64_t used = mt_bytes_used_between(segment, start, end);
        map = mt_format("%s%s", map, cells[terminal->has_blocks][(used > 0) + (used == end - start)]);
    }
    return map;
}

static void put_segment(const mt_terminal *terminal, const mt_segment *segment) {
    const char *note = segment->beside_hole == SIZE_MAX
                           ? ""
                           : mt_location_words(&segment->blocks.items[segment->beside_hole].site.at);
    const char *pool = mt_format("%s%s",
                                 segment->is_for_graph       ? "graph "
                                 : segment->owner.pool       ? "pool "
                                 : segment->owner.stream > 0 ? "stream "
                                                             : "",
                                 segment->pending ? "pending " : "");
    mt_put_row_size(terminal, (int64_t)segment->size, false);
    mt_put(terminal, MT_BLUE, map_of(terminal, segment));
    fprintf(terminal->out, " %*s", MT_SIZE_WIDTH, mt_size_words(segment->largest_hole));
    int room = terminal->width - MT_ROW_START - MAP_WIDTH - MT_ROW_START - mt_columns(pool);
    if (*pool || *note)
        mt_put(terminal, MT_DIM, mt_format("  %s%s", pool, mt_fitted(note, room)));
    fputc('\n', terminal->out);
}

void mt_put_segments(const mt_terminal *terminal, const mt_gpu *gpu) {
    const mt_segments *segments = &gpu->moment.segments;
    if (gpu->moment.largest_hole == MT_UNKNOWN) {
        mt_put_heading(terminal, "The layout is unknown: only PyTorch's caching allocator has one, and its "
                                 "expandable segments need CUPTI.");
        return;
    }
    mt_put_heading(terminal, "Segments: size, layout, largest hole, and the line whose tensor borders it");
    MT_EACH(segment, *MT_FIRST(*segments, SEGMENTS_SHOWN))
        put_segment(terminal, segment);
    if (segments->count > SEGMENTS_SHOWN)
        mt_put_paragraph(terminal, MT_DIM,
                         mt_format("%zu more have no larger hole. --json lists them all.",
                                   segments->count - SEGMENTS_SHOWN));
}
