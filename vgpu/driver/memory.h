/* What the driver's kinds of memory share. */
#pragma once

#include "vgpu/driver/address_space.h"
#include "vgpu/driver/driver.h"

enum { VGPU_SMALL_ALIGNMENT = 512 };

/* Gives a region the thread's context and its device. */
CUresult vgpu_adopt_region(vgpu_region *region);

/* Charges the current device, and places a region of that kind. */
CUresult vgpu_allocate(vgpu_region_kind kind, uint64_t size, CUdeviceptr *address);
CUresult vgpu_free(vgpu_region_kind kind, CUdeviceptr address);
void vgpu_free_all_of(CUcontext context);

CUresult vgpu_free_to_pool(CUdeviceptr address);

/* As every synchronisation does, gives back what pools hold above their thresholds. */
CUresult vgpu_settle_pools(void);
