/* With torch.backends.cudnn.benchmark, PyTorch times cuDNN's engines for each new convolution, in one
 * workspace that is large enough for all. As soon as it has freed that, it asks whether to empty its cache.
 */
#include "interpose/runtime/loader.h"
#include "interpose/runtime/process.h"
#include "interpose/runtime/recorder.h"

#define EMPTIES_CACHE "_ZN2at6native37_cudnn_get_conv_benchmark_empty_cacheEv"

MT_EXPORT_AS(EMPTIES_CACHE, bool hook_end_of_benchmark(void)) {
    __typeof__(hook_end_of_benchmark) *real = MT_SOLE_ORIGINAL(EMPTIES_CACHE);
    if (!mt_is_asleep)
        mt_enter_and_emit(&(mt_record){.type = MT_MARK, .mark = {MT_MARK_BENCHMARKED}});
    return real();
}
