/* NVIDIA's libraries each carry a runtime of their own, and so reach the driver without the shared one.
 * This stands for it, and also defines their vgpu_launch. */
#pragma once

#include "vgpu/launch.h"

#include <stdbool.h>

/* Makes a context current, if the thread has none, and gives its device. */
bool vgpu_enter_device(CUdevice *device);
