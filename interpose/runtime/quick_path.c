#include "interpose/runtime/quick_path.h"

#include "interpose/runtime/notices.h"

MT_QUICK_DATA _Atomic uint64_t mt_disturbances, mt_address_reuses;

static void disturb(void) {
    mt_disturbances++;
}
MT_LISTEN(forked, disturb);
