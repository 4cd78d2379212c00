#pragma once

/* Records where the functions lie whose allocations have a role of their own, so that a report gives the
 * same roles on a machine without these libraries. Needs an entered guard. */
void mt_record_known_functions(void);
