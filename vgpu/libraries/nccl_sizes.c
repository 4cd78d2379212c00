#include "vgpu/libraries/nccl_sizes.h"

#include "base/list.h"

enum { RANKS_A_MACHINE = 8, HOPPER = 9 };

/* In MiB. A connection is to one peer on one channel. */
enum { STATE = 16, TO_SEND = 2, TO_RECEIVE = 10, SWITCH_SLOT = 2, NETWORK_SLOT = 2 };

vgpu_nccl_size vgpu_size_of_communicator(const vgpu_card *card, int ranks, vgpu_nccl_use use) {
    bool has_nvlink = card->link == VGPU_NVLINK, spans_machines = ranks > RANKS_A_MACHINE;
    uint64_t local = mt_smaller((uint64_t)ranks, RANKS_A_MACHINE), neighbours = local - 1;
    uint64_t channels = !has_nvlink ? 4 : card->major < 8 ? 12 : 24;
    uint64_t message_channels = !has_nvlink ? 4 : card->major < 8 ? 16 : 32;
    /* The slowest link sets this for every peer. */
    uint64_t channels_a_peer = has_nvlink && !spans_machines ? message_channels : 2;

    /* Collectives use a ring. An all-reduce may also reduce in the NVLink switch, or in a tree, which adds
     * the ring's opposite direction. Two ranks are connected both ways already. */
    bool reduces_otherwise = use.has_all_reduce && ranks > 2;
    bool uses_switch = reduces_otherwise && has_nvlink && card->major >= HOPPER;
    bool uses_tree = reduces_otherwise && (!uses_switch || spans_machines);
    uint64_t directions = (use.has_collective && ranks > 1) + uses_tree;
    uint64_t connections = directions * channels * (TO_SEND + TO_RECEIVE);
    uint64_t in_switch = uses_switch ? local * (card->major > HOPPER ? 24 : 16) * SWITCH_SLOT : 0;

    /* Peers on other machines share one buffer each way. */
    uint64_t sends = (uint64_t)use.sends_to, receives = (uint64_t)use.receives_from;
    connections += channels_a_peer *
                   (mt_smaller(sends, neighbours) * TO_SEND + mt_smaller(receives, neighbours) * TO_RECEIVE);
    connections += spans_machines ? message_channels * NETWORK_SLOT * ((sends > 0) + (receives > 0)) : 0;

    if (card->link == VGPU_THROUGH_HOST)
        return (vgpu_nccl_size){STATE << 20, connections << 20};
    return (vgpu_nccl_size){(STATE + connections + in_switch) << 20, 0};
}
