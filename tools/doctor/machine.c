#include "tools/doctor/machine.h"

#include "base/clock.h"
#include "base/kernel_text.h"
#include "cupti/library.h"
#include "report/model/model.h"
#include "tools/arch/processor.h"
#include "tools/doctor/checklist.h"
#include "tools/launch.h"
#include "vgpu/cards.h"

#include <dlfcn.h>
#include <gnu/libc-version.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITHOUT_GPU "fit, vgpu and jobs on the CPU work without one."

/* From cuda.h. */
enum { COMPUTE_CAPABILITY_MAJOR = 75, COMPUTE_CAPABILITY_MINOR = 76 };

/* How long a job waits for NVML to start. */
enum { NVML_TIMEOUT_MS = 2000 };

/* Calls a function that returns a status, which is -1 if the library lacks it. */
#define CALL(library, name, parameters, ...)                                                                 \
    __extension__({                                                                                          \
        int(*function_) parameters = dlsym(library, name); /* NOLINT(bugprone-macro-parentheses) */          \
        function_ ? function_(__VA_ARGS__) : -1;                                                             \
    })

bool mt_has_virtual_gpu(void) {
    return access(mt_library_path("memtrace/libmemtrace-vgpu.so"), R_OK) == 0;
}

bool mt_check_installation(void) {
    struct utsname system;
    uname(&system);
    mt_add_result(MT_FINE, "system", "%s %s on %s, glibc %s", system.sysname, system.release, system.machine,
                  gnu_get_libc_version());
    const char *library, *script;
    mt_error error = mt_find_library(MT_LIBRARY_NAME, &library);
    error = error ? error : mt_find_library("memtrace/self_test.py", &script);
    mt_add_result(mt_wrong_unless(!error), "library", "%s", error ? error : library);

    if (dlopen(mt_library_path("memtrace/libmemtrace-unwind.so"), RTLD_NOW) ||
        dlopen(MT_UNWINDER_FILE, RTLD_NOW))
        mt_add_result(MT_FINE, MT_UNWINDER, "found");
    else
        mt_add_result(MT_LIMITED, MT_UNWINDER,
                      "not found, so tensors have no native stacks, and workspaces no role. "
                      "Install " MT_UNWINDER_PACKAGE ".");
    if (!mt_has_virtual_gpu())
        mt_add_result(MT_LIMITED, "virtual GPU",
                      "not built, so fit and vgpu do not work. Build with CUDA's headers at hand.");
    return !error;
}

static void describe_cards(void *driver, mt_found_gpus *cards) {
    CALL(driver, "cuDeviceGetName", (char *, int, int), cards->name, sizeof cards->name, 0);
    CALL(driver, "cuDeviceTotalMem_v2", (uint64_t *, int), &cards->capacity, 0);
    CALL(driver, "cuDeviceGetAttribute", (int *, int, int), &cards->major, COMPUTE_CAPABILITY_MAJOR, 0);
    CALL(driver, "cuDeviceGetAttribute", (int *, int, int), &cards->minor, COMPUTE_CAPABILITY_MINOR, 0);
    mt_add_result(MT_FINE, "GPUs", "%d%s; the first is %s, %s, compute capability %d.%d", cards->count,
                  cards->is_virtual ? " virtual" : "", cards->name, mt_size_words((int64_t)cards->capacity),
                  cards->major, cards->minor);
}

mt_found_gpus mt_check_driver(void) {
    mt_found_gpus cards = {0};
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver) {
        mt_add_result(MT_LIMITED, "driver",
                      "none, so no GPU can be recorded. " WITHOUT_GPU " In Docker, add --gpus all.");
        return cards;
    }
    cards.is_virtual = getenv(VGPU_CARD_VARIABLE) != NULL;
    int version = 0, status = CALL(driver, "cuInit", (unsigned), 0);
    CALL(driver, "cuDriverGetVersion", (int *), &version);
    if (status == 0)
        status = CALL(driver, "cuDeviceGetCount", (int *), &cards.count);
    const char *release = mt_format("%sfor CUDA %d.%d", cards.is_virtual ? "the virtual one, " : "",
                                    version / 1000, version % 1000 / 10);
    if (status != 0 || cards.count == 0) {
        mt_add_result(
            MT_LIMITED, "driver",
            "%s, but it gives no GPU (error %d). Check nvidia-smi and CUDA_VISIBLE_DEVICES. " WITHOUT_GPU,
            release, status);
        return (mt_found_gpus){0};
    }
    mt_add_result(MT_FINE, "driver", "%s", release);
    describe_cards(driver, &cards);
    return cards;
}

void mt_check_nvml(void) {
    long began = mt_milliseconds();
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    int status = nvml ? CALL(nvml, "nvmlInit_v2", (void), ) : -1;
    long taken = mt_milliseconds() - began;
    if (status != 0) {
        mt_add_result(MT_LIMITED, "NVML",
                      "%s, so a report has no context, no unexplained memory and no nvidia-smi total. "
                      "It comes with the driver; in a container, add utility to NVIDIA_DRIVER_CAPABILITIES.",
                      nvml ? mt_format("does not start (error %d)", status) : "not found");
        return;
    }
    char version[96] = "unknown";
    CALL(nvml, "nvmlSystemGetDriverVersion", (char *, unsigned), version, sizeof version);
    bool is_slow = taken > NVML_TIMEOUT_MS;
    mt_add_result(is_slow ? MT_LIMITED : MT_FINE, "NVML", "of driver %s; it started in %ld ms%s", version,
                  taken, is_slow ? ", so a job waits 2 s for it once, and its first sample is late" : "");
}

void mt_check_cupti(const char *pytorchs) {
    const char *choice = getenv("MEMTRACE_CUPTI"),
               *cost = "the memory of NCCL, cuBLAS and cuDNN is unexplained";
    if (choice && strcmp(choice, "0") == 0) {
        mt_add_result(MT_LIMITED, "CUPTI", "turned off by MEMTRACE_CUPTI, so %s", cost);
        return;
    }
    const char *named = choice && *choice && strcmp(choice, "1") != 0 ? choice : NULL,
               *path = named ? NULL : pytorchs;
    void *handle = path ? NULL : mt_find_cupti(named);
    Dl_info owner;
    if (handle && dladdr(dlsym(handle, "cuptiSubscribe"), &owner))
        path = owner.dli_fname;
    if (path)
        mt_add_result(MT_FINE, "CUPTI", "%s", path);
    else
        mt_add_result(MT_LIMITED, "CUPTI", "not found, so %s. Install it, or set MEMTRACE_CUPTI to its path.",
                      cost);
}

/* One child traces another, since Yama would let a parent do what it denies to memtrace attach. */
static bool may_trace_non_child(void) {
    pid_t idler = fork();
    if (idler == 0)
        for (;;)
            pause();
    pid_t tracer = idler > 0 ? fork() : -1;
    if (tracer == 0)
        _exit(ptrace(PTRACE_SEIZE, idler, NULL, NULL) != 0);
    int status = 1;
    if (tracer > 0)
        waitpid(tracer, &status, 0);
    if (idler > 0 && kill(idler, SIGKILL) == 0)
        waitpid(idler, NULL, 0);
    return status == 0;
}

void mt_check_ptrace(void) {
    char scope[8];
    mt_read_text("/proc/sys/kernel/yama", "ptrace_scope", scope, sizeof scope);
    if (may_trace_non_child())
        mt_add_result(MT_FINE, "ptrace", "allowed, so attach reaches any job of yours");
    else
        mt_add_result(
            MT_LIMITED, "ptrace",
            "denied%s, so attach reaches only jobs started with memtrace run --dormant. For others, "
            "use sudo or kernel.yama.ptrace_scope=0; in Docker, --cap-add=SYS_PTRACE.",
            *scope > '0' ? mt_format(" (ptrace_scope is %c)", *scope) : "");
}
