/* What nvidia-smi would say of one device. For one thread only. */
#pragma once

#include "trace/records.h"

/* From nvml.h; tests/programs/abi.c checks these against it. */
enum { MT_NVML_NO_PERMISSION = 4, MT_NVML_INSUFFICIENT_SIZE = 7 };

typedef struct {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
} mt_nvml_process;

typedef struct {
    unsigned long long total, free, used;
} mt_nvml_memory;

/* Start it zeroed. */
typedef struct {
    void *handle;
    mt_missing_reason failure; /* why there is no handle */
    unsigned pid;              /* NVML's number for this process, once known */
} mt_nvml_device;

/* Loads and initialises NVML, the first time. The UUID is the driver's; NULL if it has none. */
void mt_open_nvml_device(mt_nvml_device *device, const char *uuid);

/* Fills in a sample. This process is known to hold `at_least` bytes. */
void mt_read_nvml(mt_nvml_device *device, uint64_t at_least, mt_record *sample);
