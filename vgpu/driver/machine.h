/* The virtual machine's cards, as the environment describes them, and the room left on each.
 * A "card" is a physical index, as NVML counts; a "device" is a CUDA ordinal. Thread-safe. */
#pragma once

#include "vgpu/api.h"
#include "vgpu/cards.h"

#include <stdbool.h>

enum { VGPU_DRIVER_VERSION = 13020, VGPU_UUID_SIZE = 16 };

typedef struct {
    const vgpu_card *model;
    uint64_t capacity;
    uint64_t limit; /* more than the capacity when `fit` learns a whole need */
    uint64_t context_size;
    int cards;   /* 0 if the environment names no known card */
    int devices; /* those that CUDA_VISIBLE_DEVICES showed at cuInit; 0 before */
    int card_of_device[VGPU_MAX_DEVICES];
} vgpu_machine;

VGPU_API const vgpu_machine *vgpu_get_machine(void);

/* Fixes which cards are visible. Later changes to the environment have no effect, as with CUDA. */
void vgpu_choose_devices(void);

VGPU_API void vgpu_card_uuid(int card, unsigned char uuid[VGPU_UUID_SIZE]);
VGPU_API void vgpu_card_uuid_text(int card, char *text, size_t size);
VGPU_API uint64_t vgpu_card_used(int card);
VGPU_API uint64_t vgpu_card_free(int card);

/* NVML lists a process only while it has a context on the card. */
VGPU_API bool vgpu_card_has_context(int card);
void vgpu_count_contexts(int device, int change);

/* Takes memory from a device; false, and nothing taken, if it does not fit. */
bool vgpu_charge(int device, uint64_t bytes);
void vgpu_refund(int device, uint64_t bytes);
