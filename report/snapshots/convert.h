/* Turns a snapshot from torch.cuda.memory._dump_snapshot into ordinary traces, one for each device, so that
 * every view reads it as it does a run. docs/snapshots.md says what is inferred on the way. */
#pragma once

#include "report/runs/run.h"

/* By its content. It may turn out to be some other pickle, or a checkpoint. */
bool mt_may_be_snapshot(const char *path);

/* The traces are nameless temporary files, which last until they are released. Do that after an error too. */
mt_error mt_convert_snapshot(const char *path, mt_paths *traces);
void mt_release_converted(const char *trace);
