/* The control socket's file; see base/control.h. */
#pragma once

#include "interpose/runtime/descriptor.h"

/* Makes the socket, or makes it again if the job has closed it or a cleaner has removed it. False if there is
 * none, as after mt_remove_socket. */
bool mt_ensure_socket(mt_descriptor *listening);

/* For exit. Does nothing in a forked child. */
void mt_remove_socket(void);
