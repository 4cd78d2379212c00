/* The wheel's ncurses cannot find the host's terminfo: it looks in its builder's folder, and for xterm in
 * 78/ where Linux has x/. So it is handed the entry itself, which $TERMINFO may hold in hexadecimal. */
#include "tools/top/terminfo.h"

#include "base/text.h"

#include <stdlib.h>

#define SYSTEM_FOLDERS "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:/usr/lib/terminfo"
#define INLINE_PREFIX "hex:"

enum { LARGEST_ENTRY = 1 << 15 };

static const char *variable(const char *name) {
    const char *value = getenv(name);
    return value ? value : "";
}

static FILE *find_entry(const char *folders, const char *kind) {
    FILE *entry = NULL;
    for (size_t length; !entry && *folders; folders += length + (folders[length] == ':')) {
        length = strcspn(folders, ":");
        entry = length ? fopen(mt_format("%.*s/%c/%s", (int)length, folders, *kind, kind), "re") : NULL;
    }
    return entry;
}

static SCREEN *open_as(const char *kind, const char *folders) {
    SCREEN *screen = newterm(kind, stdout, stdin);
    FILE *entry = screen ? NULL : find_entry(folders, kind);
    if (!entry)
        return screen;
    char text[sizeof INLINE_PREFIX + 2 * LARGEST_ENTRY] = INLINE_PREFIX, *end = text + strlen(INLINE_PREFIX);
    for (int count = 0, byte; count < LARGEST_ENTRY && (byte = fgetc(entry)) != EOF; count++)
        end += sprintf(end, "%02X", (unsigned char)byte);
    fclose(entry);
    setenv("TERMINFO", text, 1);
    return newterm(kind, stdout, stdin);
}

/* Over ssh, a host often lacks the entry for a new terminal, all of which can pass for an xterm. */
SCREEN *mt_open_screen(void) {
    const char *kind = variable("TERM");
    if (!*kind || strcmp(kind, "dumb") == 0)
        return NULL;
    const char *folders = mt_format("%s:%s/.terminfo:%s:" SYSTEM_FOLDERS, variable("TERMINFO"),
                                    variable("HOME"), variable("TERMINFO_DIRS"));
    unsetenv("LINES"); /* With these, ncurses ignores a resize. */
    unsetenv("COLUMNS");
    SCREEN *screen = open_as(kind, folders);
    return screen ? screen : open_as("xterm-256color", folders);
}
