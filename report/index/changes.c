#include "report/index/index.h"

mt_checkpoint *mt_add_checkpoint(mt_index *index, const mt_live_set *live, unsigned device,
                                 mt_change_kind kind) {
    mt_facts_of(index, device)->changes +=
        kind >= MT_GAP_PEAK || (kind >= MT_LIBRARY_CHANGE && !live->is_in_gap);
    mt_checkpoint *added = MT_ADD_ROW(&index->tables, index->checkpoints);
    *added = (mt_checkpoint){index->rows.events, device, kind, .totals = live->totals[device]};
    return added;
}

void mt_add_gap_checkpoints(mt_index *index, const mt_live_set *live, const mt_record *event) {
    const mt_gap_totals *gap = &event->gap_totals;
    if (event->type == MT_GAP_TOTALS) {
        mt_checkpoint *peak = mt_add_checkpoint(index, live, (unsigned)gap->device, MT_GAP_PEAK);
        peak->bytes = gap->peak;
        peak->reserved = gap->reserved;
        index->devices.facts[gap->device]->gap_level_plus_one = gap->allocated + 1;
        return;
    }
    for (unsigned device = 0; device < MT_MAX_DEVICES; device++) {
        mt_device_facts *facts = index->devices.facts[device];
        if (facts && facts->gap_level_plus_one) {
            mt_add_checkpoint(index, live, device, MT_GAP_LEVEL)->bytes = facts->gap_level_plus_one - 1;
            facts->gap_level_plus_one = 0;
        }
    }
}

mt_changes mt_changes_of(const mt_index *index, unsigned device) {
    return (mt_changes){.index = index,
                        .contexts = index->trace.contexts,
                        .device = device,
                        .long_rows = index->rows.long_rows.items};
}

static void find_checkpoint(mt_changes *changes, size_t next) {
    const mt_checkpoints *all = &changes->index->checkpoints;
    changes->next_checkpoint = next;
    changes->checkpoint_event = next < all->count ? all->items[next].event : MT_NEVER;
}

bool mt_turn_page(mt_changes *changes) {
    const mt_rows *rows = &changes->index->rows;
    size_t number = changes->next_page;
    if (number == rows->pages.count || rows->events == 0)
        return false;
    const mt_page_view view = mt_view_page(rows, changes->next_page++);
    changes->links = view.links;
    changes->delays = view.delays;
    const mt_page_entry *page = &rows->pages.items[number];
    changes->tables[MT_BIRTH] = changes->tables[MT_DEATH_IN_PAGE] = view.rows;
    changes->tables[MT_DEATH_IN_PAGE_BEFORE] = number > 0 ? mt_view_page(rows, number - 1).rows : NULL;
    changes->position = changes->page_start = page->start;
    changes->microseconds = page->microseconds;
    changes->page_end = page->start + page->events;
    changes->next_pause = rows->pauses.items + page->first_pause;
    find_checkpoint(changes, MT_COUNT_BELOW(changes->index->checkpoints, event, page->start));
    return true;
}

void mt_apply_checkpoints(mt_changes *changes, bool is_after_event) {
    for (; changes->checkpoint_event == changes->position;
         find_checkpoint(changes, changes->next_checkpoint + 1)) {
        const mt_checkpoint *checkpoint = &changes->index->checkpoints.items[changes->next_checkpoint];
        if (checkpoint->kind != MT_BEFORE_EVENT && !is_after_event)
            return;
        mt_note_use(changes->index->rows.tables, sizeof *checkpoint);
        if (checkpoint->device != changes->device)
            continue;
        changes->totals = checkpoint->totals;
        if (checkpoint->kind > MT_AFTER_EVENT) {
            changes->kind = checkpoint->kind;
            changes->checkpoint = checkpoint;
        }
    }
}

void mt_seek(mt_changes *changes, uint64_t position) {
    if (position > changes->page_end) {
        changes->next_page = mt_page_of(&changes->index->rows, position - 1);
        mt_turn_page(changes);
    }
    changes->counts_requests = true;
    while (changes->position < position && mt_next_change(changes))
        continue;
    changes->counts_requests = false;
}

uint64_t mt_position_at(const mt_index *index, uint64_t microseconds) {
    mt_changes changes = mt_changes_of(index, MT_MAX_DEVICES);
    changes.next_page = mt_larger(MT_COUNT_BELOW(index->rows.pages, microseconds, microseconds), 1) - 1;
    while (mt_next_change(&changes))
        if (changes.microseconds > microseconds)
            return changes.position - 1;
    return index->rows.events;
}
