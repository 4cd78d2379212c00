/* cuDNN's recurrent networks. The size of the weights is exact; the others are estimates. */
#include "vgpu/libraries/cudnn.h"

enum { RELU, TANH, LSTM, GRU, CELLS };
enum { DOUBLE_BIAS = 2, LINEAR_INPUT = 0, TRAINING = 1, DROPOUT_STATES = 2 << 20 };

/* A cell's gates, and the values that it keeps of each unit for the backward pass. */
static const struct {
    int gates, kept;
} cells[CELLS] = {[RELU] = {1, 1}, [TANH] = {1, 1}, [LSTM] = {4, 5}, [GRU] = {3, 6}};

typedef struct {
    int cell, type;
    int64_t inputs, units, outputs; /* the last two differ if there is a projection */
    int64_t layers, directions;
    bool has_dropout;
} network;

typedef struct {
    float rate;
} dropout;

typedef struct {
    int64_t tokens;
} sequences;

VGPU_OBJECT(cudnnCreateDropoutDescriptor, cudnnDestroyDropoutDescriptor, CUDNN_HOST_ALLOCATION_FAILED)
VGPU_OBJECT(cudnnCreateRNNDescriptor, cudnnDestroyRNNDescriptor, CUDNN_HOST_ALLOCATION_FAILED)
VGPU_OBJECT(cudnnCreateRNNDataDescriptor, cudnnDestroyRNNDataDescriptor, CUDNN_HOST_ALLOCATION_FAILED)

VGPU_API int cudnnDropoutGetStatesSize(any handle, size_t *bytes) {
    (void)handle;
    *bytes = DROPOUT_STATES;
    return CUDNN_SUCCESS;
}

VGPU_API int cudnnSetDropoutDescriptor(dropout *self, any handle, float rate) {
    (void)handle;
    self->rate = rate;
    return CUDNN_SUCCESS;
}

VGPU_SAME_AS(cudnnSetDropoutDescriptor, cudnnRestoreDropoutDescriptor);

VGPU_API int cudnnSetRNNDescriptor_v8(network *self, int algorithm, int cell, int biases,
                                      int is_bidirectional, int input_mode, int type, int precision, int math,
                                      int inputs, int units, int outputs, int layers,
                                      const dropout *between) {
    (void)algorithm, (void)precision, (void)math;
    if (cell < 0 || cell >= CELLS || biases != DOUBLE_BIAS || input_mode != LINEAR_INPUT) {
        vgpu_report_unsupported("cudnnSetRNNDescriptor_v8, for this kind of network");
        return CUDNN_NOT_SUPPORTED;
    }
    *self = (network){
        cell, type, inputs, units, outputs, layers, is_bidirectional ? 2 : 1, between && between->rate > 0};
    return CUDNN_SUCCESS;
}

/* Packed sequences count as if they were padded. */
VGPU_API int cudnnSetRNNDataDescriptor(sequences *self, int type, int layout, int longest, int batch) {
    (void)type, (void)layout;
    self->tokens = (int64_t)longest * batch;
    return CUDNN_SUCCESS;
}

/* Each direction of each layer is a "part". Its weights are, in order: a matrix a gate for the input, the
 * same for the state, a bias for each of those matrices, and any projection. */
static int64_t inputs_of(const network *self, int64_t part) {
    return part < self->directions ? self->inputs : self->directions * self->outputs;
}

static int64_t matrices_of(const network *self, int64_t part) {
    return cells[self->cell].gates * self->units * (inputs_of(self, part) + self->outputs);
}

static int64_t biases_of(const network *self) {
    return 2 * cells[self->cell].gates * self->units;
}

static int64_t projection_of(const network *self) {
    return self->outputs < self->units ? self->outputs * self->units : 0;
}

static int64_t weights_before(const network *self, int64_t part) {
    int64_t count = 0;
    for (int64_t earlier = 0; earlier < part; earlier++)
        count += matrices_of(self, earlier) + biases_of(self) + projection_of(self);
    return count;
}

static size_t bytes_of(const network *self, int64_t count) {
    return (size_t)(count * vgpu_width_of(self->type));
}

VGPU_API int cudnnGetRNNWeightSpaceSize(any handle, const network *self, size_t *bytes) {
    (void)handle;
    *bytes = bytes_of(self, weights_before(self, self->layers * self->directions));
    return CUDNN_SUCCESS;
}

typedef struct {
    int64_t start, rows, columns; /* no rows if there is no such weight */
} weight;

static void describe(const network *self, any space, weight found, vgpu_tensor *tensor, void **address) {
    if (tensor)
        *tensor = (vgpu_tensor){self->type,
                                found.rows ? 3 : 0,
                                {1, found.rows, found.columns},
                                {found.rows * found.columns, found.columns, 1}};
    if (address)
        *address = found.rows ? (void *)((uintptr_t)space + bytes_of(self, found.start)) : NULL;
}

VGPU_API int cudnnGetRNNWeightParams(any handle, const network *self, int part, size_t size, void *space,
                                     int index, vgpu_tensor *matrix_tensor, void **matrix_address,
                                     vgpu_tensor *bias_tensor, void **bias_address) {
    (void)handle, (void)size;
    int64_t gates = cells[self->cell].gates, units = self->units, inputs = inputs_of(self, part);
    if (part < 0 || part >= self->layers * self->directions || index < 0 || index > 2 * gates)
        return CUDNN_BAD_PARAMETER;
    int64_t start = weights_before(self, part), biases = start + matrices_of(self, part);
    weight matrix = {0}, bias = {biases + index * units, index < 2 * gates ? units : 0, 1};
    if (index < gates)
        matrix = (weight){start + index * units * inputs, units, inputs};
    else if (index < 2 * gates)
        matrix = (weight){start + units * (gates * inputs + (index - gates) * self->outputs), units,
                          self->outputs};
    else if (projection_of(self))
        matrix = (weight){biases + biases_of(self), self->outputs, units};
    describe(self, space, matrix, matrix_tensor, matrix_address);
    describe(self, space, bias, bias_tensor, bias_address);
    return CUDNN_SUCCESS;
}

VGPU_API int cudnnGetRNNTempSpaceSizes(any handle, const network *self, int mode, const sequences *input,
                                       size_t *workspace, size_t *reserve) {
    (void)handle;
    int64_t states = input->tokens * self->directions;
    /* A copy of the weights, and one layer's gates, input and output at every token. */
    if (workspace)
        *workspace = bytes_of(self, weights_before(self, self->layers * self->directions) +
                                        states * (cells[self->cell].gates * self->units + 2 * self->outputs));
    /* What each cell keeps, and what passes between layers, before and after any dropout. */
    int64_t kept = self->layers * (cells[self->cell].kept + (projection_of(self) > 0)) * self->units;
    int64_t passed = (self->layers - 1) * (1 + self->has_dropout) * self->outputs;
    if (reserve)
        *reserve = mode == TRAINING ? bytes_of(self, states * (kept + passed)) : 0;
    return CUDNN_SUCCESS;
}

VGPU_KERNEL(cudnnRNNForward)
VGPU_KERNEL(cudnnRNNBackwardData_v8)
VGPU_KERNEL(cudnnRNNBackwardWeights_v8)
