#include "vgpu/driver/machine.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

/* The one mark by which a tool may tell this driver from NVIDIA's. */
VGPU_API const int memtrace_virtual_gpu = 1;

#define MOST_OVERDRAWN (UINT64_C(4) << 40)

static vgpu_machine machine;
static _Atomic uint64_t used[VGPU_MAX_DEVICES];
static _Atomic int contexts[VGPU_MAX_DEVICES];

static uint64_t number_from(const char *variable, uint64_t fallback) {
    const char *text = getenv(variable);
    uint64_t value = text ? strtoull(text, NULL, 10) : 0;
    return value ? value : fallback;
}

static void read_environment(void) {
    const char *name = getenv(VGPU_CARD_VARIABLE);
    machine.model = name ? vgpu_find_card(name) : NULL;
    if (!machine.model)
        return;
    uint64_t cards = number_from(VGPU_COUNT_VARIABLE, 1);
    machine.cards = cards < VGPU_MAX_DEVICES ? (int)cards : VGPU_MAX_DEVICES;
    machine.capacity = number_from(VGPU_MEMORY_VARIABLE, vgpu_card_capacity(machine.model));
    machine.limit =
        number_from(VGPU_OVERDRAW_VARIABLE, 0) ? MOST_OVERDRAWN + machine.capacity : machine.capacity;
    /* A toy capacity should still leave room for tensors. */
    uint64_t estimate = (uint64_t)(machine.model->context_gib * 1024) << 20;
    machine.context_size = estimate < machine.capacity / 16 ? estimate : machine.capacity / 16;
}

const vgpu_machine *vgpu_get_machine(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return &machine;
}

/* An entry of CUDA_VISIBLE_DEVICES is an index or the start of a UUID. */
static int card_named(const char *entry, size_t length) {
    for (int card = 0; card < machine.cards; card++) {
        char text[64];
        if (snprintf(text, sizeof text, "%d", card) == (int)length && strncmp(text, entry, length) == 0)
            return card;
        vgpu_card_uuid_text(card, text, sizeof text);
        if (length > strlen("GPU-") && strncmp(text, entry, length) == 0)
            return card;
    }
    return -1;
}

static void read_visible_devices(void) {
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    while (machine.devices < machine.cards) {
        int card = machine.devices;
        if (list) {
            list += strspn(list, ", ");
            size_t length = strcspn(list, ", ");
            card = card_named(list, length);
            list += length;
        }
        if (card < 0) /* CUDA ignores the list from its first invalid entry on. */
            return;
        machine.card_of_device[machine.devices++] = card;
    }
}

void vgpu_choose_devices(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    vgpu_get_machine();
    pthread_once(&once, read_visible_devices);
}

void vgpu_card_uuid(int card, unsigned char uuid[VGPU_UUID_SIZE]) {
    memcpy(uuid, " memtrace vgpu.", VGPU_UUID_SIZE);
    uuid[0] = (unsigned char)card;
}

void vgpu_card_uuid_text(int card, char *text, size_t size) {
    unsigned char u[VGPU_UUID_SIZE];
    vgpu_card_uuid(card, u);
    snprintf(text, size, "GPU-%02x%02x%02x%02x-%02x%02x-%02x%02x-%02x%02x-%02x%02x%02x%02x%02x%02x", u[0],
             u[1], u[2], u[3], u[4], u[5], u[6], u[7], u[8], u[9], u[10], u[11], u[12], u[13], u[14], u[15]);
}

uint64_t vgpu_card_used(int card) {
    return used[card];
}

uint64_t vgpu_card_free(int card) {
    uint64_t taken = used[card];
    return taken < machine.capacity ? machine.capacity - taken : 0;
}

bool vgpu_card_has_context(int card) {
    return contexts[card] > 0;
}

void vgpu_count_contexts(int device, int change) {
    contexts[machine.card_of_device[device]] += change;
}

bool vgpu_charge(int device, uint64_t bytes) {
    _Atomic uint64_t *counter = &used[machine.card_of_device[device]];
    uint64_t before = *counter;
    do {
        if (bytes > machine.limit - before)
            return false;
    } while (!atomic_compare_exchange_weak(counter, &before, before + bytes));
    return true;
}

void vgpu_refund(int device, uint64_t bytes) {
    used[machine.card_of_device[device]] -= bytes;
}
