/* What the script died of. */
#pragma once

#include <stdbool.h>

/* False if Python shows that the script has ended in some other way than by an OOM. For Python's exit
 * handlers, with the GIL. */
bool mt_may_have_died_of_oom(void);
