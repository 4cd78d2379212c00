#include "report/model/role.h"

#include "report/model/moment.h"

const mt_role_row mt_roles[MT_ROLES] = {
#define ROLE(id, ...) [id] = {__VA_ARGS__},
#include "report/model/roles.def"
};

const mt_role mt_role_of_label[MT_LABELS_END] = {
#define ROLE(...)
#define LABELLED_ROLE(label, id, ...) [label] = (id),
#include "report/model/roles.def" /* NOLINT(readability-duplicate-include) */
};

size_t mt_rank_roles(const int64_t bytes[MT_ROLES], mt_role order[MT_ROLES]) {
    mt_dtype_row rows[MT_ROLES];
    for (mt_role role = 0; role < MT_ROLES; role++)
        rows[role] = (mt_dtype_row){.bytes = bytes[role], .role = role};
    mt_sort(rows, MT_ROLES, sizeof *rows, mt_largest_first);
    size_t count = 0;
    for (size_t i = 0; i < MT_ROLES; i++) {
        order[i] = rows[i].role;
        count += rows[i].bytes != 0;
    }
    return count;
}
