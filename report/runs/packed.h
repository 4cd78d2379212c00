/* Recognises a run that is still in an archive, or compressed, by the first bytes of its files. */
#pragma once

#include "base/text.h"

/* Says what the file is and how to unpack it; NULL if it is not packed. */
mt_error mt_explain_packed_file(const char *path);

/* The same for a folder's files. Beside readable traces, only a packed trace with no unpacked copy counts. */
mt_error mt_explain_packed_folder(const char *folder, bool has_traces);

/* For a RUN that does not exist, where an archive such as RUN.tgz does. */
mt_error mt_explain_packed_namesake(const char *run);
