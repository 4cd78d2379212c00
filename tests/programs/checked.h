#pragma once

#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <stdlib.h>

#define MIB ((size_t)1 << 20)

#define EXPECT(call, wanted)                                                                                 \
    do {                                                                                                     \
        int status_ = (int)(call);                                                                           \
        if (status_ != (int)(wanted)) {                                                                      \
            fprintf(stderr, "line %d: %s gave %d\n", __LINE__, #call, status_);                              \
            exit(1);                                                                                         \
        }                                                                                                    \
    } while (0)
#define CHECK(call) EXPECT(call, 0)

/* Names this moment, for --at 1:NAME. */
static inline void checkpoint(const char *name) {
    nvtxRangePushA(name);
    nvtxRangePop();
}
