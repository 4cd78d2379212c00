/* Whose a frame is, from its file and function. `torch_folder` is the trace's property, and may be NULL. */
#pragma once

#include "report/model/model.h"

bool mt_is_installed(const char *file);

/* With the code that torch generates, whose lines nobody can open or change. */
bool mt_is_torch_or_standard(const char *file, const char *torch_folder);

bool mt_is_cuda_itself(const char *library);
bool mt_is_interpreter(const char *library);

/* The C and C++ runtimes, or a system or CUDA header's code, or the CUDA runtime that nvcc links in. */
bool mt_is_system_library(const char *library);
bool mt_is_system_code(const mt_frame *frame);

/* Whether it only passes a call on, and so can be left out of a picture. */
bool mt_is_python_plumbing(const mt_frame *frame, const char *torch_folder);
bool mt_is_native_plumbing(const mt_frame *frame, const char *library);
