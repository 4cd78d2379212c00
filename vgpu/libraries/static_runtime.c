/* NVIDIA's libraries each carry a runtime of their own, and so reach the driver without the shared one.
 * This stands for it. */
#include "vgpu/cuda.h"

bool vgpu_enter_device(CUdevice *device) {
    if (cuCtxGetDevice(device) == CUDA_SUCCESS)
        return true;
    CUcontext context;
    *device = 0;
    return cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS &&
           cuCtxSetCurrent(context) == CUDA_SUCCESS;
}

int vgpu_launch(void) {
    CUdevice device;
    return !vgpu_enter_device(&device) ||
           cuLaunchKernel(NULL, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL) != CUDA_SUCCESS;
}
