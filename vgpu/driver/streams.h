#pragma once

#include "vgpu/driver/driver.h"

/* A capture is the number of the graph that a stream is recorded into, or was; 0 for none. */
struct CUstream_st {
    int priority;
    _Atomic uint64_t capture;
};

struct CUevent_st {
    double recorded_ms;
    uint64_t capture;
};

static inline bool vgpu_is_default_stream(CUstream stream) {
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

/* For a call that a capture does not allow, unless the thread's mode is relaxed. It spoils the capture. */
CUresult vgpu_check_unsafe_call(void);

/* 0 unless the capture is still under way. */
uint64_t vgpu_capture_of(CUstream stream);
