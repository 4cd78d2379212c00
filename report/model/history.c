#include "report/model/history.h"

size_t mt_point_from(const mt_history *history, uint64_t position) {
    size_t low = 0, high = history->points.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (history->points.items[middle].position < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void mt_call_tree_free(mt_call_tree *tree) {
    free(tree->frames.items);
    free(tree->calls.items);
}

void mt_history_free(mt_history *history) {
    if (!history)
        return;
    free(history->points.items);
    free(history->bookmarks.items);
    free(history->groups.items);
    free(history->changes.items);
    free(history->sites.items);
    free(history->modules.items);
    mt_call_tree_free(&history->stacks);
    free(history);
}
