/* The cards that the virtual GPU can be. `memtrace vgpu` passes its choice in these variables. */
#pragma once

#include "base/launchers.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VGPU_COUNT_VARIABLE "MEMTRACE_VGPU_COUNT"
#define VGPU_MEMORY_VARIABLE "MEMTRACE_VGPU_MEMORY"
#define VGPU_WORLD_VARIABLE "MEMTRACE_VGPU_WORLD_SIZE" /* set if one rank runs without the others */
#define VGPU_LAZY_PINNING_VARIABLE "MEMTRACE_VGPU_LAZY_PINNING"
#define VGPU_OVERDRAW_VARIABLE "MEMTRACE_VGPU_OVERDRAW"

/* A process that has a context maps this, as it would /dev/nvidia0, so that it can be told from outside. */
#define VGPU_DEVICE_FILE "memtrace-vgpu-device"

enum { VGPU_MAX_DEVICES = 64 };

/* How a card reaches the others in its machine. */
typedef enum { VGPU_THROUGH_HOST, VGPU_PCIE, VGPU_NVLINK } vgpu_link;

typedef struct {
    const char *name;      /* as given to --gpu */
    const char *product;   /* as the driver reports it */
    const char *spellings; /* other names, in lower case without punctuation, each between spaces */
    double usable_gib;     /* what CUDA reports as the total */
    double context_gib;    /* an estimate of what one context takes */
    int multiprocessors;
    int major, minor;
    int threads_per_multiprocessor;
    int shared_kib_per_multiprocessor;
    vgpu_link link;
    bool shares_host_memory; /* so the host's own use comes out of the same total */
} vgpu_card;

extern const vgpu_card vgpu_cards[];
extern const size_t vgpu_card_count;

/* Ignores case, punctuation and the brand: "NVIDIA GeForce RTX 4090" is rtx4090. NULL if unknown. */
const vgpu_card *vgpu_find_card(const char *spelling);

/* Whether an unknown spelling may mean this card, as "A100" may mean four. */
bool vgpu_card_resembles(const vgpu_card *card, const char *spelling);

uint64_t vgpu_card_capacity(const vgpu_card *card);
