/* The thread's current device, and versions. */
#include "vgpu/runtime/runtime.h"

#include "vgpu/cards.h"

#include <dlfcn.h>
#include <stdatomic.h>

static _Atomic(CUcontext) retained[VGPU_MAX_DEVICES];
static _Thread_local int chosen_device;

static CUresult use_device(int ordinal) {
    CUdevice device;
    CUresult result = cuInit(0);
    if (result == CUDA_SUCCESS)
        result = cuDeviceGet(&device, ordinal);
    if (result != CUDA_SUCCESS)
        return result;
    CUcontext context = retained[device];
    if (!context && (result = cuDevicePrimaryCtxRetain(&context, device)) != CUDA_SUCCESS)
        return result;
    retained[device] = context;
    chosen_device = device;
    return cuCtxSetCurrent(context);
}

CUresult vgpu_enter_context(void) {
    CUdevice device;
    return cuCtxGetDevice(&device) == CUDA_SUCCESS ? CUDA_SUCCESS : use_device(chosen_device);
}

/* Since CUDA 12 this creates the context at once. */
cudaError_t cudaSetDevice(int device) {
    return vgpu_status(use_device(device));
}

cudaError_t cudaGetDevice(int *device) {
    if (cuCtxGetDevice(device) == CUDA_SUCCESS)
        return cudaSuccess;
    *device = chosen_device;
    return vgpu_status(cuInit(0));
}

cudaError_t cudaDeviceReset(void) {
    int device;
    cudaError_t status = cudaGetDevice(&device);
    if (status != cudaSuccess)
        return status;
    if (atomic_exchange(&retained[device], NULL))
        cuDevicePrimaryCtxRelease(device);
    return vgpu_status(cuDevicePrimaryCtxReset(device));
}

cudaError_t cudaGetDeviceCount(int *count) {
    *count = 0;
    return VGPU_INITIALISED(cuDeviceGetCount(count));
}

cudaError_t cudaDeviceGetAttribute(int *value, enum cudaDeviceAttr attr, int device) {
    return VGPU_INITIALISED(cuDeviceGetAttribute(value, (CUdevice_attribute)attr, device));
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
    return VGPU_INITIALISED(cuDeviceGetPCIBusId(pciBusId, len, device));
}

cudaError_t cudaDeviceCanAccessPeer(int *canAccessPeer, int device, int peerDevice) {
    return VGPU_INITIALISED(cuDeviceCanAccessPeer(canAccessPeer, device, peerDevice));
}

cudaError_t cudaDeviceGetStreamPriorityRange(int *leastPriority, int *greatestPriority) {
    return VGPU_IN_CONTEXT(cuCtxGetStreamPriorityRange(leastPriority, greatestPriority));
}

cudaError_t cudaDeviceSynchronize(void) {
    return VGPU_IN_CONTEXT(cuCtxSynchronize());
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    return vgpu_status(cuDriverGetVersion(driverVersion));
}

/* The program still loads NVIDIA's runtime as a dependency, and its soname gives the release. */
int vgpu_runtime_major(void) {
    static const char *const sonames[] = {"libcudart.so.13", "libcudart.so.12", "libcudart.so.11.0"};
    for (int i = 0; i < 3; i++) {
        void *runtime = dlopen(sonames[i], RTLD_LAZY | RTLD_NOLOAD);
        if (runtime) {
            dlclose(runtime);
            return 13 - i;
        }
    }
    return CUDART_VERSION / 1000;
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    *runtimeVersion = vgpu_runtime_major() * 1000;
    return cudaSuccess;
}

VGPU_EXACT(cudaError_t, cudaGetDriverEntryPointByVersion,
           (const char *symbol, void **function, unsigned version, unsigned long long flags,
            CUdriverProcAddressQueryResult *status)) {
    return vgpu_status(cuGetProcAddress(symbol, function, (int)version, flags, status));
}

VGPU_EXACT(cudaError_t, cudaGetDriverEntryPoint,
           (const char *symbol, void **function, unsigned long long flags,
            CUdriverProcAddressQueryResult *status)) {
    return vgpu_status(cuGetProcAddress(symbol, function, vgpu_runtime_major() * 1000, flags, status));
}

VGPU_ACCEPTED(cudaDeviceEnablePeerAccess)
VGPU_ACCEPTED(cudaProfilerStart)
VGPU_ACCEPTED(cudaProfilerStop)
