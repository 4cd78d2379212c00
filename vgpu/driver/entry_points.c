/* cuGetProcAddress: how runtimes and libraries reach the driver without linking it. */
#include "vgpu/driver/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

/* Most _v2 functions are older than cuGetProcAddress itself. These are newer, and take other arguments
 * than their first versions. Newest first. */
static const struct {
    const char *symbol, *suffix;
    int since;
} late_versions[] = {
    {"cuGetProcAddress", "_v2", 12000},
    {"cuGetProcAddress", "", 0},
    {"cuCtxGetDevice", "_v2", 13000},
    {"cuCtxGetDevice", "", 0},
    {"cuCtxSynchronize", "_v2", 13000},
    {"cuCtxSynchronize", "", 0},
    {"cuCtxCreate", "_v4", 12050},
    {"cuCtxCreate", "_v3", 11040},
    {"cuStreamGetCaptureInfo", "_v3", 12030},
};

static const char *suffix_of(const char *symbol, int version) {
    for (size_t i = 0; i < sizeof late_versions / sizeof *late_versions; i++)
        if (strcmp(symbol, late_versions[i].symbol) == 0 && version >= late_versions[i].since)
            return late_versions[i].suffix;
    return "_v2";
}

static void *find(void *driver, const char *symbol, const char *suffix, bool is_per_thread) {
    char name[128];
    snprintf(name, sizeof name, "%s%s%s", symbol, suffix, is_per_thread ? "_ptsz" : "");
    void *function = dlsym(driver, name);
    return function || !is_per_thread ? function : find(driver, symbol, suffix, false);
}

VGPU_EXACT(CUresult, cuGetProcAddress_v2,
           (const char *symbol, void **function, int version, cuuint64_t flags,
            CUdriverProcAddressQueryResult *status)) {
    void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!driver || !symbol || !function)
        return CUDA_ERROR_INVALID_VALUE;
    bool is_per_thread = flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM;
    *function = find(driver, symbol, suffix_of(symbol, version), is_per_thread);
    if (!*function)
        *function = find(driver, symbol, "", is_per_thread);
    dlclose(driver);
    if (status)
        *status = *function ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
    return CUDA_SUCCESS;
}

VGPU_EXACT(CUresult, cuGetProcAddress, (const char *symbol, void **function, int version, cuuint64_t flags)) {
    VGPU_TRY(vgpu_exact_cuGetProcAddress_v2(symbol, function, version, flags, NULL));
    return *function ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

/* NVIDIA's libraries reach the driver's undocumented tables by this. NVRTC asks too, but compiles just as
 * well without, so that is no failure to speak of. */
CUresult cuGetExportTable(const void **ppExportTable, const CUuuid *pExportTableId) {
    (void)pExportTableId;
    if (ppExportTable)
        *ppExportTable = NULL;
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && caller.dli_fname &&
        strstr(caller.dli_fname, "libnvrtc"))
        return CUDA_ERROR_NOT_SUPPORTED;
    return vgpu_refuse_driver_call("cuGetExportTable");
}
