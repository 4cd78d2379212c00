/* Asks the driver that the job has already loaded and initialised. Creates no context.
 * None may be called inside a callback of the driver's. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* From cuda.h, where each returns 0 on success. Without a driver, each fails. */
typedef struct {
    int (*context)(uint64_t *context);
    int (*context_device)(int *device);
    int (*count_devices)(int *count);
    int (*device)(int *device, int ordinal);
    int (*primary_context_state)(int device, unsigned *flags, int *is_active);
    int (*name)(char *name, int size, int device);
    int (*total_memory)(size_t *bytes, int device);
    int (*uuid)(unsigned char uuid[16], int device);
    int (*address_range)(uint64_t *base, size_t *size, uint64_t address);
    int (*default_pool)(uint64_t *pool, int device);
    int (*pool_attribute)(uint64_t pool, int attribute, uint64_t *value);
    int (*graph_attribute)(int device, int attribute, uint64_t *value);
    int (*exchange_capture_mode)(int *mode);
} mt_driver_calls;

const mt_driver_calls *mt_driver(void);

bool mt_has_primary_context(unsigned device);

/* As nvidia-smi prints it. */
enum { MT_UUID_TEXT_SIZE = sizeof "GPU-00000000-0000-0000-0000-000000000000" };
bool mt_device_uuid(unsigned device, char text[MT_UUID_TEXT_SIZE]);

/* Records a device's name and capacity, the first time. Needs an entered guard. */
void mt_describe_device(unsigned device);

/* False until the driver has been found. */
bool mt_is_gpu_virtual(void);
