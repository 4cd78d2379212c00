/* How the virtual GPU's libraries export NVIDIA's names. */
#pragma once

#include <stdlib.h>

#define VGPU_API __attribute__((visibility("default")))

/* Defines the symbol NAME itself, where CUDA 12's and 13's headers rename or declare it differently. */
#define VGPU_EXACT(type, name, parameters)                                                                   \
    VGPU_API type vgpu_exact_##name parameters __asm__(#name);                                               \
    type vgpu_exact_##name parameters

/* Defines a call that fails by name, unless another file implements it. */
#define VGPU_REFUSED(refuse, name)                                                                           \
    VGPU_API __attribute__((weak)) int name(void) {                                                          \
        return refuse(#name);                                                                                \
    }

/* Defines a call that changes only state which an idle kernel never reads. Zero is success everywhere. */
#define VGPU_ACCEPTED(name)                                                                                  \
    VGPU_EXACT(int, name, (void)) {                                                                          \
        return 0;                                                                                            \
    }

/* Covers the longest handle that a header shows. */
enum { VGPU_OBJECT_SIZE = 256 };

/* Defines a pair of calls that make and free a handle, which starts as zeros. */
#define VGPU_OBJECT(create, destroy, out_of_memory)                                                          \
    VGPU_EXACT(int, create, (void **object)) {                                                               \
        *object = calloc(1, VGPU_OBJECT_SIZE);                                                               \
        return *object ? 0 : (out_of_memory);                                                                \
    }                                                                                                        \
    VGPU_EXACT(int, destroy, (void *object)) {                                                               \
        free(object);                                                                                        \
        return 0;                                                                                            \
    }

/* Gives a call a second name. Any further arguments that go with that name are left unread. Not for a
 * call that memtrace redirects, since dladdr knows an address by only one of its names. */
#define VGPU_SAME_AS(original, name)                                                                         \
    VGPU_API __typeof__(original) vgpu_alias_##name __asm__(#name) __attribute__((alias(#original)))

/* Says on standard error that a call is not implemented. */
VGPU_API void vgpu_report_unsupported(const char *call);

/* Each reports the call and returns its library's "not supported" status. */
int vgpu_refuse_driver_call(const char *call);
int vgpu_refuse_runtime_call(const char *call);
int vgpu_refuse_cublas_call(const char *call);
int vgpu_refuse_cupti_call(const char *call);
int vgpu_refuse_cudnn_call(const char *call);
int vgpu_refuse_nccl_call(const char *call);
int vgpu_refuse_cufft_call(const char *call);
int vgpu_refuse_cusolver_call(const char *call);
int vgpu_refuse_cusparse_call(const char *call);
int vgpu_refuse_curand_call(const char *call);
