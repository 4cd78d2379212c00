/* Calls that fail by name. The build refuses all the rest of a library whose header it finds. Those listed
 * here are what PyTorch imports, and are refused even if it finds none. */
#include "vgpu/api.h"

/* Each library's "not supported", or the nearest that it has. */
#define REFUSAL(library, status)                                                                             \
    int vgpu_refuse_##library##_call(const char *call) {                                                     \
        vgpu_report_unsupported(call);                                                                       \
        return status;                                                                                       \
    }

REFUSAL(cudnn, 3000)
REFUSAL(nccl, 5)
REFUSAL(cufft, 16)
REFUSAL(cusolver, 9)
REFUSAL(cusparse, 10)
REFUSAL(curand, 203)

#define CUDNN(name) VGPU_REFUSED(vgpu_refuse_cudnn_call, cudnn##name)
#define NCCL(name) VGPU_REFUSED(vgpu_refuse_nccl_call, nccl##name)
#define CUSPARSELT(name) VGPU_REFUSED(vgpu_refuse_cusparse_call, cusparseLt##name)

VGPU_REFUSED(vgpu_refuse_curand_call, curandCreateGenerator)

/* Newer than some of the headers that the build may be given. */
#define RUNTIME(name) VGPU_REFUSED(vgpu_refuse_runtime_call, cuda##name)

#include "vgpu/libraries/unsupported.def"
