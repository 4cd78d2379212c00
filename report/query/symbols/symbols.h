/* Names for native frames, from the libraries on this machine, through libdw. A library is used only if
 * its build id is the recorded one; otherwise a frame is given as the library and an offset. */
#pragma once

#include "report/model/model.h"
#include "trace/reader.h"

/* The demangled function, without its parameters, or NULL. Reads no debug information. */
const char *mt_function_at(const mt_reader *reader, const mt_native_frame *frame);

/* Appends the frame, after any calls that were inlined into it. */
void mt_symbolise(const mt_reader *reader, const mt_native_frame *frame, mt_frames *out);

const char *mt_library_of(const mt_reader *reader, const mt_native_frame *frame);

/* Whether it is worth looking up as a function of libtorch_cpu. A snapshot's always is. */
bool mt_may_be_in_torch_cpu(const mt_reader *reader, const mt_native_frame *frame);
