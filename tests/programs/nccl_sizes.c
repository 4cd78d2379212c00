/* Given a card, its ranks, whether they all-reduce, and to how many each sends and listens: prints the MiB
 * that a communicator holds on the device and on the host. */
#include "vgpu/libraries/nccl_sizes.h"

#include <stdio.h>
#include <stdlib.h>

int main(int count, char **words) {
    if (count != 5)
        return 2;
    bool reduces = *words[3] == '1';
    int ranks = (int)strtol(words[2], NULL, 10), peers = (int)strtol(words[4], NULL, 10);
    vgpu_nccl_size size = vgpu_size_of_communicator(vgpu_find_card(words[1]), ranks,
                                                    (vgpu_nccl_use){reduces, reduces, peers, peers});
    printf("%d %d\n", (int)(size.device >> 20), (int)(size.host >> 20));
    return 0;
}
