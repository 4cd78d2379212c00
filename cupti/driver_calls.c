#include "cupti/driver_calls.h"

#include "cupti/array_size.h"

typedef struct {
    union {
        const void *parameters;
        const mt_allocate_parameters *allocate;
        const mt_pitched_parameters *pitched;
        const mt_lookup_parameters *lookup;
        const mt_subject_parameters *subject;
    };
    bool has_succeeded, is_out_of_memory;
} source;

/* Every call that returns an address or a handle takes the pointer for it as its first parameter. */
static uint64_t result_of(source from) {
    return from.has_succeeded ? *from.allocate->result : 0;
}

/* The driver has checked the pointers of a call that succeeded or ran out of memory. */
static bool is_readable(source from) {
    return from.has_succeeded || from.is_out_of_memory;
}

static mt_cuda_call allocation(source from, mt_cuda_memory memory, uint64_t size) {
    return (mt_cuda_call){
        .action = MT_CALL_ALLOCATE, .memory = memory, .address = result_of(from), .size = size};
}

static mt_cuda_call read_device(source from) {
    return allocation(from, MT_IN_DEVICE, from.allocate->size);
}

static mt_cuda_call read_pitched(source from) {
    const mt_pitched_parameters *rows = from.pitched;
    return allocation(from, MT_IN_DEVICE, (from.has_succeeded ? *rows->pitch : rows->width) * rows->height);
}

static mt_cuda_call read_managed(source from) {
    return allocation(from, MT_IN_MANAGED, from.allocate->size);
}

static mt_cuda_call read_host(source from) {
    return allocation(from, MT_IN_HOST, from.allocate->size);
}

static mt_cuda_call read_registered(source from) {
    return (mt_cuda_call){.action = MT_CALL_ALLOCATE,
                          .memory = MT_IN_HOST,
                          .address = from.subject->subject,
                          .size = from.subject->size};
}

static mt_cuda_call array_allocation(source from, const mt_array_3d_descriptor *array, unsigned levels) {
    uint64_t size =
        is_readable(from) ? mt_array_size(array, mt_element_bits(array->format, array->channels), levels) : 0;
    return allocation(from, MT_IN_ARRAY, size);
}

static mt_cuda_call read_array(source from) {
    const mt_array_descriptor *flat = from.lookup->description;
    mt_array_3d_descriptor array = {0};
    if (is_readable(from))
        array = (mt_array_3d_descriptor){flat->width, flat->height, .format = flat->format,
                                         .channels = flat->channels};
    return array_allocation(from, &array, 1);
}

static mt_cuda_call read_array_3d(source from) {
    return array_allocation(from, from.lookup->description, 1);
}

static mt_cuda_call read_mipmapped(source from) {
    return array_allocation(from, from.lookup->description, from.lookup->levels);
}

static mt_cuda_call read_pooled(source from) {
    return allocation(from, MT_IN_POOL, from.allocate->size);
}

static mt_cuda_call read_from_pool(source from) {
    mt_cuda_call call = read_pooled(from);
    call.handle = from.allocate->pool;
    return call;
}

static mt_cuda_call read_imported(source from) {
    return allocation(from, MT_IN_OTHER_PROCESS, 0);
}

static mt_cuda_call read_free(source from) {
    return (mt_cuda_call){.action = MT_CALL_FREE, .address = from.subject->subject};
}

void mt_read_placement(const mt_placement *placement, mt_cuda_memory on_device, mt_cuda_call *call) {
    call->names_device = placement->location_type == MT_LOCATION_DEVICE;
    call->memory = call->names_device ? on_device : MT_IN_HOST;
    if (call->names_device)
        call->device = (unsigned)placement->location;
}

static mt_cuda_call read_default_pool(source from) {
    return (mt_cuda_call){.action = MT_CALL_OPEN_POOL,
                          .memory = MT_IN_POOL,
                          .names_device = true,
                          .device = (unsigned)from.lookup->device,
                          .handle = result_of(from)};
}

static mt_cuda_call read_new_pool(source from) {
    mt_cuda_call call = {.action = MT_CALL_OPEN_POOL, .handle = result_of(from)};
    if (is_readable(from))
        mt_read_placement(from.lookup->description, MT_IN_POOL, &call);
    return call;
}

static mt_cuda_call read_close_pool(source from) {
    return (mt_cuda_call){.action = MT_CALL_CLOSE_POOL, .handle = from.subject->subject};
}

static mt_cuda_call read_create(source from) {
    mt_cuda_call call = {.action = MT_CALL_CREATE, .size = from.allocate->size, .handle = result_of(from)};
    if (is_readable(from))
        mt_read_placement(from.allocate->placement, MT_IN_DEVICE, &call);
    return call;
}

static mt_cuda_call read_imported_handle(source from) {
    return (mt_cuda_call){.action = MT_CALL_CREATE, .memory = MT_IN_OTHER_PROCESS, .handle = result_of(from)};
}

static mt_cuda_call read_retain(source from) {
    return (mt_cuda_call){
        .action = MT_CALL_RETAIN, .address = from.lookup->address, .handle = result_of(from)};
}

static mt_cuda_call read_release(source from) {
    return (mt_cuda_call){.action = MT_CALL_RELEASE, .handle = from.subject->subject};
}

static mt_cuda_call read_map(source from) {
    return (mt_cuda_call){.action = MT_CALL_MAP,
                          .address = from.subject->subject,
                          .size = from.subject->size,
                          .handle = from.subject->handle};
}

static mt_cuda_call read_unmap(source from) {
    return (mt_cuda_call){
        .action = MT_CALL_UNMAP, .address = from.subject->subject, .size = from.subject->size};
}

#define READER(name, id, reader) {id, #name, read_##reader},

bool mt_read_driver_call(uint32_t id, const mt_callback_data *data, mt_cuda_call *call) {
    static const struct {
        uint32_t id;
        const char *name;
        mt_cuda_call (*read)(source from);
    } readers[] = {MT_DRIVER_CALLS(READER)};

    bool is_over = data->site != MT_API_ENTER;
    int error = is_over ? *data->result : MT_CUDA_SUCCESS;
    source from = {{data->parameters}, is_over && error == MT_CUDA_SUCCESS, error == MT_CUDA_OUT_OF_MEMORY};
    for (size_t i = 0; i < sizeof readers / sizeof *readers; i++) {
        if (readers[i].id == id && data->parameters) {
            *call = readers[i].read(from);
            call->name = readers[i].name;
            call->error = error;
            return true;
        }
    }
    return false;
}
