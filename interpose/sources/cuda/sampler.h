/* A thread that reads NVML for each device in use, ten times a second and on request.
 * It takes no lock of the job's, so it may be waited for anywhere, even inside a driver callback.
 * It runs only while there is a trace. */
#pragma once

#include <stdbool.h>

void mt_watch_device(unsigned device);

/* For the devices that are already watched. */
void mt_await_samples(void);

/* For an attach: NVML may take long to start, so nobody waits for a sample between these two. */
void mt_await_fresh_samples(void);

/* True once exit has come to the handlers that are older than CUDA's start, such as the runtime's own. */
bool mt_is_process_exiting(void);
