/* From a context's stacks to the line that a person should look at. */
#pragma once

#include "report/model/model.h"
#include "report/runs/run.h"

/* From the ids of a Python frame's strings. */
mt_frame mt_frame_of(const mt_reader *reader, uint64_t file, uint64_t function, uint64_t line);

mt_site mt_site_of(const mt_reader *reader, const mt_context *context);

/* The site from which its outermost module was called. */
mt_site mt_calling_site_of(const mt_reader *reader, const mt_context *context);

/* The user's line that led to that one in a context's stack; it has no file if there is none. */
mt_frame mt_caller_of_line(const mt_reader *reader, const mt_context *context, mt_frame line);

/* Whether the virtual GPU's own Python asked, to keep or compute a value on the host. */
bool mt_is_of_virtual_gpu(const mt_reader *reader, const mt_context *context);

/* The autograd node that was running, such as "MmBackward0"; NULL if none was, or PyTorch's libraries
 * are not on this machine. */
const char *mt_node_of(const mt_reader *reader, const mt_context *context);

/* Whether one of these operators of PyTorch's, such as "repeat", was running in any of its overloads. NULL
 * ends the names. */
bool mt_has_operator(const mt_reader *reader, const mt_context *context, const char *const *names);

/* What called CUDA: a name such as "NCCL", or else a file's. NULL for a request to PyTorch's allocator. */
const char *mt_library_that_asked(const mt_reader *reader, const mt_context *context);

/* In a backward pass, it goes on into the one that called it. Free the items. */
mt_frames mt_python_stack_of(const mt_reader *reader, const mt_context *context);

/* For a stack that is shown: the virtual GPU runs Python within an operator, where a real card runs none. */
mt_context mt_without_virtual_kernel(const mt_reader *reader, const mt_context *context);

/* Empty unless wanted. */
mt_stacks mt_stacks_of(const mt_reader *reader, const mt_context *context, bool is_wanted);

/* What stands for the unknown stacks of memory that is older than the recording. */
const char *mt_name_of_older(const mt_reader *reader);
