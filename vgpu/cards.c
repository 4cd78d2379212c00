#include "vgpu/cards.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Capacities and context sizes come from public logs and one H200; see docs/virtual-gpu.md. */
const vgpu_card vgpu_cards[] = {
    {"rtx3060", "NVIDIA GeForce RTX 3060", " 3060 rtx306012gb ", 11.7, 0.45, 8, 6, 28, 1536, 100},
    {"rtx3090", "NVIDIA GeForce RTX 3090", " 3090 rtx309024gb ", 23.7, 0.45, 8, 6, 82, 1536, 100},
    {"rtx4090", "NVIDIA GeForce RTX 4090", " 4090 rtx409024gb ", 23.6, 0.45, 8, 9, 128, 1536, 100},
    {"rtx5090", "NVIDIA GeForce RTX 5090", " 5090 rtx509032gb ", 31.35, 0.45, 12, 0, 170, 1536, 100},
    {"a10", "NVIDIA A10", " a1024gb ", 22.2, 0.45, 8, 6, 72, 1536, 100},
    {"a6000", "NVIDIA RTX A6000", " a600048gb rtxa600048gb ", 47.4, 0.45, 8, 6, 84, 1536, 100},
    {"l40s", "NVIDIA L40S", " l40s48gb ", 44.4, 0.45, 8, 9, 142, 1536, 100},
    {"a100-40gb", "NVIDIA A100-SXM4-40GB", " a10040 a10040g a100pcie40gb ", 39.5, 0.45, 8, 0, 108, 2048, 164},
    {"a100-80gb", "NVIDIA A100-SXM4-80GB", " a10080 a10080g a10080gbpcie ", 79.2, 0.45, 8, 0, 108, 2048, 164},
    {"h100", "NVIDIA H100 80GB HBM3", " h10080 h10080g h10080gb h100sxm ", 79.2, 0.602, 9, 0, 132, 2048, 228},
    {"h200", "NVIDIA H200", " h200141gb h200sxm ", 139.801, 0.602, 9, 0, 132, 2048, 228},
};
const size_t vgpu_card_count = sizeof vgpu_cards / sizeof *vgpu_cards;

enum { KEY_SIZE = 64 };

static void drop_prefix(char *key, const char *prefix) {
    size_t length = strlen(prefix);
    if (strncmp(key, prefix, length) == 0)
        memmove(key, key + length, strlen(key + length) + 1);
}

static const char *normalise(const char *spelling, char key[KEY_SIZE]) {
    size_t length = 0;
    for (; *spelling && length < KEY_SIZE - 1; spelling++)
        if (isalnum((unsigned char)*spelling))
            key[length++] = (char)tolower((unsigned char)*spelling);
    key[length] = '\0';
    drop_prefix(key, "nvidia");
    drop_prefix(key, "geforce");
    return key;
}

const vgpu_card *vgpu_find_card(const char *spelling) {
    char key[KEY_SIZE], known[KEY_SIZE], word[KEY_SIZE + 2];
    snprintf(word, sizeof word, " %s ", normalise(spelling, key));
    for (const vgpu_card *card = vgpu_cards; card < vgpu_cards + vgpu_card_count; card++)
        if (strcmp(key, normalise(card->name, known)) == 0 ||
            strcmp(key, normalise(card->product, known)) == 0 || strstr(card->spellings, word))
            return card;
    return NULL;
}

uint64_t vgpu_card_capacity(const vgpu_card *card) {
    return (uint64_t)(card->usable_gib * 1024) << 20;
}
