#include "report/query/stack_rows.h"

mt_stack_rows mt_sum_by_stack(const mt_history *history) {
    mt_stack_rows rows = {0};
    mt_keys index = {0};
    MT_EACH(change, history->changes) {
        const mt_group *group = &history->groups.items[change->group];
        const uint32_t key[] = {group->stack, group->kind.role};
        mt_stack_row *row = MT_ROW(rows, index, key);
        *row = (mt_stack_row){row->bytes + change->bytes, group->stack, group->kind.role};
    }
    mt_keys_free(&index);
    MT_SORT(rows, mt_largest_first);
    return rows;
}
