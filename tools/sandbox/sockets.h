/* The listening sockets in a process's network namespace, from /proc. Free each list's items. */
#pragma once

#include "tools/sandbox/plan.h"

typedef struct {
    uint64_t inode;
    char name[112]; /* of a Unix socket, as it was bound; an abstract one's begins with @ */
} mt_server;

typedef MT_LIST(mt_server) mt_servers;

/* The protocol is "tcp" or "udp". Both versions of IP are looked at. */
mt_servers mt_servers_on_port(pid_t pid, const char *protocol, unsigned port);

mt_servers mt_unix_servers(pid_t pid);

/* The paths of the listening Unix sockets, except memtrace's own. */
mt_paths mt_server_socket_files(pid_t pid);
