/* Writes one device of a snapshot as a trace: what was live when its history began, and then that history. */
#pragma once

#include "report/snapshots/output.h"
#include "report/snapshots/snapshot.h"

/* A failure is left in the output. */
void mt_replay_device(const mt_snapshot_device *of, mt_output *out);
