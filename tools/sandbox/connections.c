#include "tools/sandbox/connections.h"

#include "base/control.h"
#include "tools/sandbox/members.h"
#include "tools/sandbox/notes.h"
#include "tools/sandbox/sockets.h"
#include "vgpu/sandbox/requests.h"

#include <errno.h>
#include <ifaddrs.h>
#include <linux/magic.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { DNS_PORT = 53, MOST_MESSAGES = 1024 };

typedef union {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
    struct sockaddr_un local;
    char with_final_zero[sizeof(struct sockaddr_un) + 1];
} address;

/* Each function that judges gives 0 to allow the call, or else the errno to fail it with. */

/* An IPv4 address is put as IPv6 maps it, so that the two can be compared. */
static struct in6_addr host_of(const address *of) {
    if (of->any.sa_family == AF_INET6)
        return of->ipv6.sin6_addr;
    return (struct in6_addr){.s6_addr32 = {0, 0, htonl(0xffff), of->ipv4.sin_addr.s_addr}};
}

static bool is_this_machine(const address *to) {
    struct in6_addr host = host_of(to);
    bool is_here = IN6_IS_ADDR_V4MAPPED(&host)
                       ? host.s6_addr[12] == IN_LOOPBACKNET || !host.s6_addr32[3]
                       : IN6_IS_ADDR_LOOPBACK(&host) || IN6_IS_ADDR_UNSPECIFIED(&host);
    struct ifaddrs *all = NULL;
    if (is_here || getifaddrs(&all) != 0)
        return is_here;
    for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
        int family = each->ifa_addr ? each->ifa_addr->sa_family : 0;
        if (family == AF_INET || family == AF_INET6) {
            struct in6_addr own = host_of((const address *)each->ifa_addr);
            is_here |= IN6_ARE_ADDR_EQUAL(&own, &host);
        }
    }
    freeifaddrs(all);
    return is_here;
}

static const char *protocol_of(const mt_trapped_call *call) {
    char path[64], name[32] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", call->thread, (int)call->arguments[0]);
    getxattr(path, "system.sockprotoname", name, sizeof name - 1);
    return strstr(name, "TCP") ? "tcp" : "udp";
}

/* DNS traffic is not noted, since healthy jobs cause it too. The job's library reports look-ups that fail. */
static void note_host(const address *to) {
    char host[NI_MAXHOST], port[NI_MAXSERV];
    if (ntohs(to->ipv4.sin_port) != DNS_PORT && to->ipv4.sin_port != 0 &&
        getnameinfo(&to->any, sizeof to->ipv6, host, sizeof host, port, sizeof port,
                    NI_NUMERICHOST | NI_NUMERICSERV) == 0)
        mt_note_connection(mt_format("%s port %s", host, port));
}

static int judge_host(const mt_sandbox *sandbox, const mt_trapped_call *call, const address *to) {
    const char *protocol = protocol_of(call);
    unsigned port = ntohs(to->ipv4.sin_port);
    /* Scripts learn their own address this way. The route leads nowhere: see mt_add_dead_end_route. */
    if (sandbox->has_own_network && call->number == SYS_connect && strcmp(protocol, "udp") == 0 &&
        (port == 80 || port == 1))
        return 0;
    if (!is_this_machine(to)) {
        note_host(to);
        return ENETUNREACH;
    }
    mt_servers in_reach = mt_servers_on_port(call->thread, protocol, port), outside = {0};
    bool is_foreign = false;
    for (size_t i = 0; i < in_reach.count && !sandbox->has_own_network; i++)
        is_foreign |= !mt_is_socket_of_member(sandbox, in_reach.items[i].inode);
    if (sandbox->has_own_network && in_reach.count == 0) {
        outside = mt_servers_on_port(getpid(), protocol, port);
        is_foreign = outside.count > 0 || mt_is_port_of_other_sandbox(sandbox, protocol, port);
    }
    if (is_foreign)
        note_host(to);
    free(in_reach.items);
    free(outside.items);
    /* A port that nobody here serves may still be forwarded, as Docker's are. */
    return sandbox->has_own_network || (in_reach.count > 0 && !is_foreign) ? 0 : ECONNREFUSED;
}

static const char *as_caller_sees(const mt_trapped_call *call, const char *name, char path[PATH_MAX]) {
    snprintf(path, PATH_MAX, "/proc/%d/%s/%s", call->thread, name[0] == '/' ? "root" : "cwd", name);
    return path;
}

static bool find_file(const mt_trapped_call *call, const char *name, struct stat *status) {
    return stat(as_caller_sees(call, name, (char[PATH_MAX]){""}), status) == 0;
}

static bool is_in_layer(const mt_sandbox *sandbox, const mt_trapped_call *call, const char *name) {
    struct statfs system;
    return sandbox->mark.files == MT_FILES_LAYERED &&
           statfs(as_caller_sees(call, name, (char[PATH_MAX]){""}), &system) == 0 &&
           system.f_type == OVERLAYFS_SUPER_MAGIC;
}

static bool is_same_socket(const mt_trapped_call *call, const char *name, const char *bound) {
    struct stat one, other;
    if (name[0] == '@' || bound[0] == '@' || strcmp(basename(name), basename(bound)) != 0)
        return strcmp(name, bound) == 0;
    /* With an absolute link on the way, the guardian finds neither file. */
    bool is_found = find_file(call, name, &one);
    return is_found && find_file(call, bound, &other)
               ? one.st_dev == other.st_dev && one.st_ino == other.st_ino
               : !is_found && strcmp(name, bound) == 0;
}

static bool is_served(const mt_sandbox *sandbox, const mt_trapped_call *call, const char *name, bool by_job) {
    mt_servers servers = mt_unix_servers(by_job ? call->thread : getpid());
    bool is_found = false;
    for (size_t i = 0; i < servers.count && !is_found; i++)
        is_found =
            is_same_socket(call, name, servers.items[i].name) &&
            (!by_job || sandbox->has_own_network || mt_is_socket_of_member(sandbox, servers.items[i].inode));
    free(servers.items);
    return is_found;
}

/* libc tries these for every look-up of a user or a host. */
static bool is_system_service(const char *name) {
    return strstr(name, "run/nscd/") || strstr(name, "run/systemd/") || strstr(name, "/var/lib/sss/") ||
           strcmp(name, "/dev/log") == 0;
}

static int judge_unix(const mt_sandbox *sandbox, const mt_trapped_call *call, address *to, size_t size) {
    char *name = to->local.sun_path;
    bool is_abstract = !name[0];
    for (size_t i = 0; is_abstract && offsetof(struct sockaddr_un, sun_path) + i < size; i++)
        name[i] = (char)(name[i] ? name[i] : '@'); /* As /proc shows it. */
    if (strstr(name, "/" MT_CONTROL_FOLDER) || mt_starts_with(name, "@" MT_GUARDIAN_SOCKET) ||
        is_served(sandbox, call, name, true))
        return 0;
    bool is_there = !is_abstract && find_file(call, name, &(struct stat){0});
    bool is_outside = is_served(sandbox, call, name, false);
    /* The job's own socket may have been renamed since it was bound. Through a layer, no other can be
     * reached. */
    if (is_there && !is_outside && is_in_layer(sandbox, call, name))
        return 0;
    if (!is_system_service(name) && (is_there || is_outside))
        mt_note_connection(mt_quoted(name));
    return is_abstract || is_there ? ECONNREFUSED : ENOENT;
}

/* A call that cannot be read is left to the network namespace, if there is one. */
static int judge_unreadable(const mt_sandbox *sandbox) {
    if (sandbox->has_own_network)
        return 0;
    mt_note_connection("an address that memtrace may not read");
    return EACCES;
}

static int judge_address(const mt_sandbox *sandbox, const mt_trapped_call *call, uint64_t at,
                         socklen_t size) {
    address to = {.with_final_zero = ""};
    size = size < sizeof to.local ? size : sizeof to.local;
    if (!at || !size)
        return 0;
    if (mt_read_caller(call, at, &to, size) != size)
        return judge_unreadable(sandbox);
    switch (to.any.sa_family) {
    case AF_UNIX:
        return judge_unix(sandbox, call, &to, size);
    case AF_INET:
    case AF_INET6:
        return judge_host(sandbox, call, &to);
    case AF_UNSPEC: /* It undoes a connection, but UDP would send to it as to AF_INET. */
        return call->number == SYS_connect ? 0 : EAFNOSUPPORT;
    default:
        return 0;
    }
}

static int judge_messages(const mt_sandbox *sandbox, const mt_trapped_call *call, unsigned count) {
    int error = 0;
    for (unsigned i = 0; i < count && i < MOST_MESSAGES && !error; i++) {
        struct msghdr message;
        uint64_t at = call->arguments[1] + i * sizeof(struct mmsghdr);
        error = mt_read_caller(call, at, &message, sizeof message) == sizeof message
                    ? judge_address(sandbox, call, (uintptr_t)message.msg_name, message.msg_namelen)
                    : judge_unreadable(sandbox);
    }
    return error;
}

mt_trap_verdict mt_judge_connection(const mt_sandbox *sandbox, const mt_trapped_call *call) {
    const uint64_t *given = call->arguments;
    int error = call->number == SYS_connect ? judge_address(sandbox, call, given[1], (socklen_t)given[2])
                : call->number == SYS_sendto
                    ? judge_address(sandbox, call, given[4], (socklen_t)given[5])
                    : judge_messages(sandbox, call, call->number == SYS_sendmmsg ? (unsigned)given[2] : 1);
    return (mt_trap_verdict){.kind = error ? MT_GIVE_RESULT : MT_LET_THROUGH, .value = -error};
}
