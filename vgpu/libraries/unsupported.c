/* Calls that fail by name, in the libraries whose headers the build does not read. For cuDNN and NCCL,
 * which would be handed our handles, these are all that PyTorch imports; for the other libraries, the calls
 * that make a handle. */
#include "vgpu/api.h"

static int refuse(const char *call, int status) {
    vgpu_report_unsupported(call);
    return status;
}

/* Each library's "not supported", or the nearest that it has. */
#define REFUSE_CUDNN(call) refuse(call, 3000)
#define REFUSE_NCCL(call) refuse(call, 5)
#define REFUSE_CUFFT(call) refuse(call, 16)
#define REFUSE_CUSOLVER(call) refuse(call, 9)
#define REFUSE_CUSPARSE(call) refuse(call, 10)
#define REFUSE_CURAND(call) refuse(call, 203)

#define CUDNN(name) VGPU_REFUSED(REFUSE_CUDNN, cudnn##name)
#define NCCL(name) VGPU_REFUSED(REFUSE_NCCL, nccl##name)

VGPU_REFUSED(REFUSE_CUFFT, cufftCreate)
VGPU_REFUSED(REFUSE_CUSOLVER, cusolverDnCreate)
VGPU_REFUSED(REFUSE_CUSPARSE, cusparseCreate)
VGPU_REFUSED(REFUSE_CURAND, curandCreateGenerator)

/* Newer than some of the headers that the build may be given. */
#define RUNTIME(name) VGPU_REFUSED(vgpu_refuse_runtime_call, cuda##name)

#include "vgpu/libraries/unsupported.def"
