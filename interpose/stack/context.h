/* Joins both stacks with what the framework knows of the calling thread. */
#pragma once

#include "interpose/runtime/listeners.h"
#include "interpose/stack/native.h"
#include "interpose/stack/python.h"
#include "trace/records.h"

/* The last is for memory that CUDA gave earlier, and that turns out to hold tensors. */
typedef enum { MT_ASKED_OF_CUDA, MT_ASKED_FOR_SEGMENT, MT_ASKED_OF_ALLOCATOR, MT_FOUND_SEGMENT } mt_request;

typedef struct {
    mt_request request;
    const void *frame; /* as in fingerprint.h */
    mt_context context;
    size_t outer_frames; /* of Python's, which are left out */
    mt_python_stack python;
    const mt_fingerprint *fingerprint; /* or NULL */
} mt_capture;

/* For a framework: first to add its flags, and then, with the stacks known, its modules. */
MT_NOTICE(void, capture_begins, (mt_capture * capture));
MT_NOTICE(void, capture_has_stacks, (mt_capture * capture));

/* The id of the context of an allocation being made now. Needs an entered guard; takes no GIL. */
uint32_t mt_capture_context(mt_request request, unsigned device);

/* The same, for a caller that has set the request, the frame and the device, and wants the rest. */
uint32_t mt_complete_capture(mt_capture *capture);
