#include "interpose/torch/known_functions.h"

#include "interpose/core/loader.h"
#include "interpose/stack/native.h"
#include "interpose/torch/library.h"

#include <stddef.h>

/* Each release has some of these. They are never called, so their signatures do not matter. */
static const struct {
    const char *library, *symbol;
} known_functions[] = {
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda24getCurrentCUDABlasHandleEv"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda24getCurrentCUDABlasHandleEb"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda37getCurrentCUDABlasHandleWithWorkspaceEv"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda22getCUDABlasLtWorkspaceEv"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda22getCUDABlasLtWorkspaceEm"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda25allocateCUDABlasWorkspaceEm"},
    {MT_LIBTORCH_CUDA, "_ZN2at4cuda9CUDAGraph13capture_beginESt4pairIyyE21cudaStreamCaptureMode"},
#define COMMUNICATES_NATIVELY(library, symbol) {library, symbol},
#include "base/frameworks/all.def"
};

void mt_record_known_functions(void) {
    for (size_t i = 0; i < sizeof known_functions / sizeof *known_functions; i++) {
        const void *function = mt_loaded_symbol(known_functions[i].library, known_functions[i].symbol);
        if (function)
            mt_record_function(function, known_functions[i].symbol);
    }
}
