/* What the doctor can find without running a job. Each function adds its lines to the checklist. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int count;       /* 0 with no usable driver */
    bool is_virtual; /* the doctor itself was put on the virtual GPU */

    /* Of the first GPU. */
    char name[256];
    uint64_t capacity;
    int major, minor;
} mt_found_gpus;

/* False if a part that the self-test needs is missing. */
bool mt_check_installation(void);

mt_found_gpus mt_check_driver(void);
void mt_check_nvml(void);
void mt_check_ptrace(void);

/* Takes the path of the CUPTI that PyTorch has loaded, or NULL. */
void mt_check_cupti(const char *pytorchs);

bool mt_has_virtual_gpu(void);
