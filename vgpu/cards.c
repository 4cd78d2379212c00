#include "vgpu/cards.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#define MIB(count) ((count) / 1024.0)

/* A generation: its compute capability, and the threads and KiB of shared memory of one multiprocessor. */
#define VOLTA 7, 0, 2048, 96
#define TURING 7, 5, 1024, 64
#define AMPERE_100 8, 0, 2048, 164
#define AMPERE 8, 6, 1536, 100
#define ADA 8, 9, 1536, 100
#define HOPPER 9, 0, 2048, 228
#define BLACKWELL_200 10, 0, 2048, 228
#define BLACKWELL_300 10, 3, 2048, 228
#define BLACKWELL 12, 0, 1536, 100
#define BLACKWELL_10 12, 1, 1536, 100

/* A kind of card: how it reaches its peers, and whether its memory is the host's. */
#define GEFORCE VGPU_THROUGH_HOST, false
#define PCIE VGPU_PCIE, false
#define SXM VGPU_NVLINK, false
#define INTEGRATED VGPU_THROUGH_HOST, true

/* Capacities and context sizes come from public logs and one H200; see docs/virtual-gpu.md. Where one product
 * comes in two sizes the smaller is first, so that its bare name promises no more than the user has. */
// clang-format off
const vgpu_card vgpu_cards[] = {
    {"rtx3060", "NVIDIA GeForce RTX 3060", " 3060 rtx306012gb ", 11.7, 0.45, 28, AMPERE, GEFORCE},
    {"rtx3070", "NVIDIA GeForce RTX 3070", " 3070 ", MIB(7753), 0.45, 46, AMPERE, GEFORCE},
    {"rtx3080", "NVIDIA GeForce RTX 3080", " 3080 rtx308010gb ", MIB(10002), 0.45, 68, AMPERE, GEFORCE},
    {"rtx3080ti", "NVIDIA GeForce RTX 3080 Ti", " 3080ti ", MIB(11910), 0.45, 80, AMPERE, GEFORCE},
    {"rtx3090", "NVIDIA GeForce RTX 3090", " 3090 rtx309024gb ", 23.7, 0.45, 82, AMPERE, GEFORCE},
    {"rtx4060", "NVIDIA GeForce RTX 4060", " 4060 ", MIB(7782), 0.45, 24, ADA, GEFORCE},
    {"rtx4060ti-8gb", "NVIDIA GeForce RTX 4060 Ti", " 4060ti8gb ", MIB(7782), 0.45, 34, ADA, GEFORCE},
    {"rtx4060ti-16gb", "NVIDIA GeForce RTX 4060 Ti", " 4060ti16gb ", MIB(15974), 0.45, 34, ADA, GEFORCE},
    {"rtx4070", "NVIDIA GeForce RTX 4070", " 4070 ", MIB(11866), 0.45, 46, ADA, GEFORCE},
    {"rtx4070ti", "NVIDIA GeForce RTX 4070 Ti", " 4070ti ", MIB(12007), 0.45, 60, ADA, GEFORCE},
    {"rtx4080", "NVIDIA GeForce RTX 4080", " 4080 ", MIB(16049), 0.45, 76, ADA, GEFORCE},
    {"rtx4090", "NVIDIA GeForce RTX 4090", " 4090 rtx409024gb ", 23.6, 0.45, 128, ADA, GEFORCE},
    {"rtx5060ti-8gb", "NVIDIA GeForce RTX 5060 Ti", " 5060ti8gb ", MIB(7690), 0.45, 36, BLACKWELL, GEFORCE},
    {"rtx5060ti-16gb", "NVIDIA GeForce RTX 5060 Ti", " 5060ti16gb ", MIB(15850), 0.45, 36, BLACKWELL, GEFORCE},
    {"rtx5070", "NVIDIA GeForce RTX 5070", " 5070 ", 11.5, 0.45, 48, BLACKWELL, GEFORCE},
    {"rtx5070ti", "NVIDIA GeForce RTX 5070 Ti", " 5070ti ", MIB(15833), 0.45, 70, BLACKWELL, GEFORCE},
    {"rtx5080", "NVIDIA GeForce RTX 5080", " 5080 ", MIB(15880), 0.45, 84, BLACKWELL, GEFORCE},
    {"rtx5090", "NVIDIA GeForce RTX 5090", " 5090 rtx509032gb ", 31.35, 0.45, 170, BLACKWELL, GEFORCE},
    {"rtx2080ti", "NVIDIA GeForce RTX 2080 Ti", " 2080ti ", MIB(11019), 0.45, 68, TURING, GEFORCE},
    {"a4000", "NVIDIA RTX A4000", "", MIB(16117), 0.45, 48, AMPERE, PCIE},
    {"a5000", "NVIDIA RTX A5000", "", MIB(24114), 0.45, 64, AMPERE, PCIE},
    {"a6000", "NVIDIA RTX A6000", " a600048gb rtxa600048gb ", 47.4, 0.45, 84, AMPERE, PCIE},
    {"rtx6000-ada", "NVIDIA RTX 6000 Ada Generation", " 6000ada ", MIB(48622), 0.45, 142, ADA, PCIE},
    {"rtx-pro-6000", "NVIDIA RTX PRO 6000 Blackwell Server Edition", " pro6000 rtxpro6000blackwell rtxpro6000blackwellworkstationedition"
     " rtxpro6000blackwellmaxqworkstationedition ", MIB(97250), 0.45, 188, BLACKWELL, PCIE},
    {"dgx-spark", "NVIDIA GB10", " spark ", 119.7, 0.45, 48, BLACKWELL_10, INTEGRATED},
    {"t4", "Tesla T4", " t416gb ", MIB(14912), MIB(141), 40, TURING, PCIE},
    {"l4", "NVIDIA L4", " l424gb ", 22.03, 0.45, 58, ADA, PCIE},
    {"a10", "NVIDIA A10", " a1024gb ", 22.2, 0.45, 72, AMPERE, PCIE},
    {"a10g", "NVIDIA A10G", " a10g24gb ", MIB(22587), 0.45, 80, AMPERE, PCIE},
    {"a40", "NVIDIA A40", " a4048gb ", MIB(45416), 0.45, 84, AMPERE, PCIE},
    {"l40s", "NVIDIA L40S", " l40s48gb ", 44.4, 0.45, 142, ADA, PCIE},
    {"v100-16gb", "Tesla V100-SXM2-16GB", " v10016 v10016g v100pcie16gb ", MIB(16160), 0.45, 80, VOLTA, SXM},
    {"v100-32gb", "Tesla V100-SXM2-32GB", " v10032 v10032g v100pcie32gb v100spcie32gb v100sxm332gb ", MIB(32494), 0.45, 80, VOLTA, SXM},
    {"a100-40gb", "NVIDIA A100-SXM4-40GB", " a10040 a10040g ", 39.5, 0.45, 108, AMPERE_100, SXM},
    {"a100-80gb", "NVIDIA A100-SXM4-80GB", " a10080 a10080g ", 79.2, 0.45, 108, AMPERE_100, SXM},
    {"a100-40gb-pcie", "NVIDIA A100-PCIE-40GB", "", MIB(40326), 0.45, 108, AMPERE_100, PCIE},
    {"a100-80gb-pcie", "NVIDIA A100 80GB PCIe", " a100pcie80gb ", MIB(81049), 0.45, 108, AMPERE_100, PCIE},
    {"h100", "NVIDIA H100 80GB HBM3", " h10080 h10080g h10080gb h100sxm ", 79.2, 0.602, 132, HOPPER, SXM},
    {"h100-pcie", "NVIDIA H100 PCIe", " h10080gbpcie h100pcie80gb ", MIB(81008), 0.602, 114, HOPPER, PCIE},
    {"h100-nvl", "NVIDIA H100 NVL", "", 93.02, 0.602, 132, HOPPER, PCIE},
    {"h20", "NVIDIA H20", "", MIB(97285), 0.602, 78, HOPPER, SXM},
    {"h200", "NVIDIA H200", " h200141gb h200sxm ", 139.801, 0.602, 132, HOPPER, SXM},
    {"gh200", "NVIDIA GH200 480GB", " gh20096gb gh200120gb ", 94.88, 0.602, 132, HOPPER, SXM},
    {"b200", "NVIDIA B200", "", MIB(182624), 0.602, 148, BLACKWELL_200, SXM},
    {"b300", "NVIDIA B300 SXM6 AC", " b300sxm6 ", 267.69, 0.602, 148, BLACKWELL_300, SXM},
};
// clang-format on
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
    drop_prefix(key, "tesla");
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

bool vgpu_card_resembles(const vgpu_card *card, const char *spelling) {
    char key[KEY_SIZE], name[KEY_SIZE];
    normalise(spelling, key);
    /* Up to the end of the first number, and of four digits at most: "rtx4070" of "RTX 4070 12GB". */
    size_t letters = strcspn(key, "0123456789"), digits = strspn(key + letters, "0123456789");
    key[letters + (digits < 4 ? digits : 4)] = '\0';
    return key[0] && strstr(normalise(card->name, name), key);
}

uint64_t vgpu_card_capacity(const vgpu_card *card) {
    return (uint64_t)(card->usable_gib * 1024) << 20;
}
