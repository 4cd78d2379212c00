#include "tools/sandbox/sockets.h"

#include "base/control.h"
#include "tools/attach/process.h"

#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

static const char *column(const char *line, int number) {
    for (line += strspn(line, " "); number > 0; number--) {
        line += strcspn(line, " ");
        line += strspn(line, " ");
    }
    return line;
}

/* A line is: number address:port peer:port state queues timer retransmits uid timeout inode */
static void add_on_port(pid_t pid, const char *table, bool must_listen, unsigned port, mt_servers *servers) {
    char *text = mt_read_proc(pid, table, &(size_t){0}), *rest = text;
    strsep(&rest, "\n");
    for (const char *line; (line = strsep(&rest, "\n")) && *line;) {
        const char *colon = strchr(column(line, 1), ':');
        if (colon && strtoul(colon + 1, NULL, 16) == port &&
            (!must_listen || strtoul(column(line, 3), NULL, 16) == TCP_LISTEN))
            MT_APPEND(*servers)->inode = strtoull(column(line, 9), NULL, 10);
    }
    free(text);
}

mt_servers mt_servers_on_port(pid_t pid, const char *protocol, unsigned port) {
    mt_servers servers = {0};
    add_on_port(pid, mt_format("net/%s", protocol), strcmp(protocol, "tcp") == 0, port, &servers);
    add_on_port(pid, mt_format("net/%s6", protocol), strcmp(protocol, "tcp") == 0, port, &servers);
    return servers;
}

/* A line is: number references protocol flags type state inode name */
mt_servers mt_unix_servers(pid_t pid) {
    enum { LISTENS = 1 << 16 };
    mt_servers servers = {0};
    char *text = mt_read_proc(pid, "net/unix", &(size_t){0}), *rest = text;
    strsep(&rest, "\n");
    for (const char *line; (line = strsep(&rest, "\n"));) {
        bool serves = (strtoul(column(line, 3), NULL, 16) & LISTENS) ||
                      strtoul(column(line, 4), NULL, 16) == SOCK_DGRAM;
        if (!serves || !*column(line, 7))
            continue;
        mt_server *server = MT_APPEND(servers);
        server->inode = strtoull(column(line, 6), NULL, 10);
        snprintf(server->name, sizeof server->name, "%s", column(line, 7));
    }
    free(text);
    return servers;
}

mt_paths mt_server_socket_files(pid_t pid) {
    mt_servers servers = mt_unix_servers(pid);
    mt_paths paths = {0};
    MT_EACH(server, servers) {
        char real[PATH_MAX];
        struct stat status;
        if (server->name[0] == '/' && !strstr(server->name, MT_CONTROL_FOLDER) &&
            realpath(server->name, real) && stat(real, &status) == 0 && S_ISSOCK(status.st_mode))
            *MT_APPEND(paths) = mt_intern(real);
    }
    free(servers.items);
    return paths;
}
