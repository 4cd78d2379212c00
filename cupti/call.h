/* A CUDA call that bears on memory, in plain terms. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef enum {
    MT_CALL_ALLOCATE,   /* address, size, memory; handle is its pool, if it named one */
    MT_CALL_FREE,       /* address */
    MT_CALL_CREATE,     /* handle, size, memory */
    MT_CALL_RETAIN,     /* handle, of what is mapped at address */
    MT_CALL_RELEASE,    /* handle */
    MT_CALL_MAP,        /* handle, address, size */
    MT_CALL_UNMAP,      /* address, size */
    MT_CALL_OPEN_POOL,  /* handle, memory */
    MT_CALL_CLOSE_POOL, /* handle */
    MT_CALL_OPEN_CONTEXT,
    MT_CALL_CLOSE_CONTEXT,
} mt_cuda_action;

typedef enum {
    MT_IN_DEVICE,
    MT_IN_MANAGED,
    MT_IN_HOST,
    MT_IN_ARRAY,
    MT_IN_POOL,
    MT_IN_OTHER_PROCESS,
} mt_cuda_memory;

/* The driver and the runtime number these alike. */
enum { MT_CUDA_SUCCESS = 0, MT_CUDA_OUT_OF_MEMORY = 2 };

typedef struct {
    const char *name;
    mt_cuda_action action;
    mt_cuda_memory memory;
    int error;
    bool names_device; /* otherwise the device is the context's */
    unsigned device;
    uint64_t context;
    uint64_t address, size, handle; /* a result among these is 0 until the call has succeeded */
} mt_cuda_call;
