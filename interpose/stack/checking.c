#include "interpose/stack/checking.h"

#include "interpose/runtime/message.h"
#include "interpose/runtime/notices.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

bool mt_checks_stacks;

static _Atomic uint64_t checked[MT_SHORTCUTS], wrong;

__attribute__((constructor)) static void read_setting(void) {
    const char *setting = getenv("MEMTRACE_CHECK_STACKS");
    mt_checks_stacks = setting && strcmp(setting, "1") == 0;
}

void mt_count_check(mt_shortcut shortcut, bool was_right) {
    checked[shortcut]++;
    wrong += !was_right;
}

static void print_counts(bool may_be_by_oom) {
    (void)may_be_by_oom;
    if (mt_checks_stacks)
        mt_say("of %" PRIu64 " recognised stacks and %" PRIu64 " predicted sites, %" PRIu64 " were wrong.",
               checked[MT_BY_FINGERPRINT], checked[MT_BY_PREDICTION], wrong);
}
MT_LISTEN(script_ends, print_counts);
