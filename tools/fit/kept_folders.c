#include "tools/fit/kept_folders.h"

#include "base/sandbox_mark.h"
#include "base/text.h"
#include "tools/output.h"

void mt_name_kept_folders(const mt_permissions *permissions) {
    /* What an outer sandbox lets through is not known here. */
    const char *lines = permissions->all_files || mt_sandbox_mark_of(0).guardian ? "/" : "";
    MT_EACH(folder, permissions->folders)
        lines = mt_format("%s\n%s", lines, *folder);
    setenv("MEMTRACE_FIT_KEPT", lines, 1);
}
