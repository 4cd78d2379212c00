/* The user and network namespaces of a sandbox. */
#pragma once

#include "tools/sandbox/plan.h"

/* Tries them in a child, since a process cannot leave one that turns out useless. Sets is_privileged. */
bool mt_can_have_namespaces(mt_sandbox *sandbox);

/* The user keeps their uid, and loses the right to mount at exec. */
bool mt_enter_user_namespace(void);

/* A network that leads nowhere, but has the machine's own addresses, since ranks find each other by those.
 * False, with nothing changed, if there can be none. */
bool mt_enter_network_namespace(void);

/* Scripts learn their own address by connecting a UDP socket to a distant one, which sends nothing but needs
 * a route. Only for a job with traps, which refuse other connections at once: these would hang. */
void mt_add_dead_end_route(void);
