#include "tools/sandbox/namespaces.h"

#include "tools/sandbox/layers.h"

#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <linux/ipv6.h>
#include <linux/sockios.h>

static bool write_text(const char *path, const char *text) {
    int file = open(path, O_WRONLY | O_CLOEXEC);
    bool is_written = file >= 0 && write(file, text, strlen(text)) == (ssize_t)strlen(text);
    if (file >= 0)
        close(file);
    return is_written;
}

bool mt_enter_user_namespace(void) {
    unsigned user = geteuid(), group = getegid();
    return unshare(CLONE_NEWUSER) == 0 && write_text("/proc/self/setgroups", "deny") &&
           write_text("/proc/self/uid_map", mt_format("%u %u 1", user, user)) &&
           write_text("/proc/self/gid_map", mt_format("%u %u 1", group, group));
}

/* The answer comes by a pipe, since a caller that ignores SIGCHLD leaves no exit status to read. */
bool mt_can_have_namespaces(mt_sandbox *sandbox) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    pid_t child = fork();
    if (child == 0) {
        sandbox->is_privileged = unshare(CLONE_NEWNS) == 0;
        _exit((sandbox->is_privileged || mt_enter_user_namespace()) && mt_can_add_layers(sandbox) &&
              write(ends[1], &sandbox->is_privileged, 1) != 1);
    }
    close(ends[1]);
    bool can_have = read(ends[0], &sandbox->is_privileged, 1) == 1;
    close(ends[0]);
    if (child > 0)
        waitpid(child, NULL, 0);
    return can_have;
}

static struct ifreq request_for(const char *interface) {
    struct ifreq request = {0};
    memcpy(request.ifr_name, interface, strnlen(interface, IFNAMSIZ - 1));
    return request;
}

static void bring_up(int control, const char *interface) {
    struct ifreq request = request_for(interface);
    request.ifr_flags = IFF_UP;
    ioctl(control, SIOCSIFFLAGS, &request);
}

/* Launch scripts name interfaces, as in GLOO_SOCKET_IFNAME=eth0, so an empty bridge takes each one's name.
 * Where there are no bridges, the address goes on the loopback. */
static void add_ipv4(int control, const struct ifaddrs *real, int number) {
    enum { MOST_BRIDGES = 8 }; /* Each takes time to make, and a host of containers has hundreds. */
    struct ifreq request = request_for(real->ifa_name);
    if (number >= MOST_BRIDGES || ioctl(control, SIOCBRADDBR, request.ifr_name) != 0)
        request = request_for(mt_format("lo:%d", number));
    request.ifr_addr = *real->ifa_addr;
    ioctl(control, SIOCSIFADDR, &request);
    ((struct sockaddr_in *)&request.ifr_netmask)->sin_addr.s_addr = INADDR_BROADCAST;
    ioctl(control, SIOCSIFNETMASK, &request);
    bring_up(control, request.ifr_name);
}

static void add_ipv6(const struct ifaddrs *real) {
    struct in6_ifreq request = {((struct sockaddr_in6 *)real->ifa_addr)->sin6_addr, 128,
                                (int)if_nametoindex("lo")};
    int control = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (control < 0)
        return;
    if (!IN6_IS_ADDR_LINKLOCAL(&request.ifr6_addr))
        ioctl(control, SIOCSIFADDR, &request);
    close(control);
}

bool mt_enter_network_namespace(void) {
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    bool is_entered = unshare(CLONE_NEWNET) == 0;
    if (is_entered) {
        unshare(CLONE_NEWIPC); /* Message queues lead to servers too. */
        int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0), count = 0;
        bring_up(control, "lo");
        for (const struct ifaddrs *each = all; each; each = each->ifa_next) {
            int family = each->ifa_addr && !(each->ifa_flags & IFF_LOOPBACK) ? each->ifa_addr->sa_family : 0;
            if (family == AF_INET)
                add_ipv4(control, each, count++);
            else if (family == AF_INET6)
                add_ipv6(each);
        }
        close(control);
    }
    freeifaddrs(all);
    return is_entered;
}

void mt_add_dead_end_route(void) {
    struct ifaddrs *all = NULL;
    getifaddrs(&all);
    const struct ifaddrs *each = all;
    while (each &&
           ((each->ifa_flags & IFF_LOOPBACK) || !each->ifa_addr || each->ifa_addr->sa_family != AF_INET))
        each = each->ifa_next;
    struct rtentry route = {.rt_dst.sa_family = AF_INET,
                            .rt_genmask.sa_family = AF_INET,
                            .rt_flags = RTF_UP,
                            .rt_dev = each ? each->ifa_name : NULL};
    int control = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (each)
        ioctl(control, SIOCADDRT, &route);
    close(control);
    freeifaddrs(all);
}
