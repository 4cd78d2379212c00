/* cuDNN's graph API, through which PyTorch runs attention and convolutions. A graph that wants a workspace
 * has two engines: a fast one that takes it, and a slow one that takes none, on which PyTorch falls back. */
#include "vgpu/libraries/cudnn.h"

#include <string.h>

enum {
    ENGINEHEUR_OPERATION_GRAPH = 201,
    ENGINEHEUR_RESULTS = 202,
    ENGINECFG_ENGINE = 300,
    ENGINECFG_KNOB_CHOICES = 302,
    ENGINECFG_WORKSPACE_SIZE = 303,
    ENGINECFG_SHARED_MEMORY_USED = 304,
    EXECUTION_PLAN_ENGINE_CONFIG = 401,
    EXECUTION_PLAN_WORKSPACE_SIZE = 402,
    OPERATIONGRAPH_OPS = 801,
    TENSOR_DATA_TYPE = 901,
    TENSOR_DIMENSIONS = 902,
    TENSOR_STRIDES = 903,
    ENGINE_OPERATION_GRAPH = 1300,
    ENGINE_GLOBAL_INDEX = 1301,
    ENGINE_KNOB_INFO = 1302,
    ENGINE_NUMERICAL_NOTE = 1303,
    ENGINE_BEHAVIOR_NOTE = 1305,
};

/* Each kind of convolution: its descriptor's type, what it computes, and the attributes of its operands. */
static const struct {
    int type;
    vgpu_operand result;
    int attributes[VGPU_OPERANDS];
} convolutions[] = {
    {10, VGPU_OUTPUT, {704, 703, 705}},
    {11, VGPU_WEIGHT, {716, 715, 717}},
    {12, VGPU_INPUT, {710, 709, 711}},
};
enum { CONVOLUTIONS = sizeof convolutions / sizeof *convolutions };

/* Longer than any pause of the process, so that cudnn.benchmark chooses alike on every run. */
enum { SLOW_ENGINE_MS = 10000 };

/* Passed by value from operation to graph, heuristic, configuration and plan, so none outlives another. */
typedef struct {
    int64_t workspace; /* of the fast engine */
    bool is_slow;
} engine;

typedef struct {
    int type;
    engine engine;
    vgpu_tensor tensor;
    vgpu_tensor operands[VGPU_OPERANDS];
} descriptor;

VGPU_API int cudnnBackendCreateDescriptor(int type, descriptor **made) {
    *made = calloc(1, sizeof **made);
    if (!*made)
        return CUDNN_HOST_ALLOCATION_FAILED;
    (*made)->type = type;
    return CUDNN_SUCCESS;
}

VGPU_API int cudnnBackendDestroyDescriptor(descriptor *self) {
    free(self);
    return CUDNN_SUCCESS;
}

static void set_operand(descriptor *self, int attribute, descriptor *const *given) {
    for (size_t i = 0; i < CONVOLUTIONS; i++)
        for (vgpu_operand each = 0; each < VGPU_OPERANDS; each++)
            if (attribute == convolutions[i].attributes[each])
                self->operands[each] = given[0]->tensor;
}

VGPU_API int cudnnBackendSetAttribute(descriptor *self, int attribute, int type, int64_t count,
                                      const void *elements) {
    (void)type;
    descriptor *const *others = elements;
    if (count <= 0 || !elements)
        return CUDNN_SUCCESS;
    switch (attribute) {
    case TENSOR_DATA_TYPE:
        self->tensor.type = *(const int *)elements;
        break;
    case TENSOR_DIMENSIONS:
    case TENSOR_STRIDES:
        if (count > CUDNN_MOST_DIMENSIONS)
            return CUDNN_BAD_PARAMETER;
        self->tensor.dimensions = (int)count;
        memcpy(attribute == TENSOR_STRIDES ? self->tensor.strides : self->tensor.sizes, elements,
               (size_t)count * sizeof(int64_t));
        break;
    case OPERATIONGRAPH_OPS:
        for (int64_t i = 0; i < count; i++)
            self->engine.workspace += others[i]->engine.workspace;
        break;
    case ENGINE_OPERATION_GRAPH:
        self->engine.workspace = others[0]->engine.workspace;
        break;
    case ENGINE_GLOBAL_INDEX:
        self->engine.is_slow = *(const int64_t *)elements != 0;
        break;
    case ENGINEHEUR_OPERATION_GRAPH:
    case ENGINECFG_ENGINE:
    case EXECUTION_PLAN_ENGINE_CONFIG:
        self->engine = others[0]->engine;
        break;
    default:
        set_operand(self, attribute, others);
    }
    return CUDNN_SUCCESS;
}

/* cuDNN offers no engine that needs more MiB than this variable says. */
static bool is_allowed(int64_t workspace) {
    const char *text = getenv("CUDNN_CONV_WSCAP_DBG");
    double limit = text && *text ? strtod(text, NULL) : -1;
    return limit < 0 || (double)workspace <= limit * (1 << 20);
}

VGPU_API int cudnnBackendFinalize(descriptor *self) {
    for (size_t i = 0; i < CONVOLUTIONS; i++)
        if (self->type == convolutions[i].type) {
            int64_t workspace = vgpu_convolution_workspace(self->operands, convolutions[i].result);
            self->engine.workspace = is_allowed(workspace) ? workspace : 0;
        }
    return CUDNN_SUCCESS;
}

/* Fills the caller's own descriptors. With room for none, it only counts. */
static int64_t list_engines(const descriptor *heuristic, int64_t room, descriptor **configurations) {
    int64_t engines = heuristic->engine.workspace > 0 ? 2 : 1;
    for (int64_t i = 0; i < engines && i < room; i++)
        configurations[i]->engine = (engine){heuristic->engine.workspace, .is_slow = i > 0};
    return room > 0 && room < engines ? room : engines;
}

/* No engine has knobs or notes. */
VGPU_API int cudnnBackendGetAttribute(const descriptor *self, int attribute, int type, int64_t requested,
                                      int64_t *count, void *elements) {
    (void)type;
    int64_t found = 1;
    bool wanted = requested > 0 && elements;
    switch (attribute) {
    case ENGINEHEUR_RESULTS:
        found = list_engines(self, wanted ? requested : 0, elements);
        break;
    case ENGINECFG_ENGINE:
        if (wanted)
            (*(descriptor **)elements)->engine = self->engine;
        break;
    case ENGINECFG_KNOB_CHOICES:
    case ENGINE_KNOB_INFO:
    case ENGINE_NUMERICAL_NOTE:
    case ENGINE_BEHAVIOR_NOTE:
        found = 0;
        break;
    case ENGINECFG_WORKSPACE_SIZE:
    case EXECUTION_PLAN_WORKSPACE_SIZE:
        if (wanted)
            *(int64_t *)elements = self->engine.is_slow ? 0 : self->engine.workspace;
        break;
    case ENGINE_GLOBAL_INDEX:
        if (wanted)
            *(int64_t *)elements = self->engine.is_slow;
        break;
    case ENGINECFG_SHARED_MEMORY_USED:
        if (wanted)
            *(int32_t *)elements = 0;
        break;
    default:
        vgpu_report_unsupported("cudnnBackendGetAttribute, for this attribute");
        return CUDNN_NOT_SUPPORTED;
    }
    if (count)
        *count = found;
    return CUDNN_SUCCESS;
}

VGPU_API int cudnnBackendExecute(any handle, const descriptor *plan) {
    (void)handle;
    if (plan->engine.is_slow)
        vgpu_skip_time(SLOW_ENGINE_MS);
    return vgpu_launch();
}
