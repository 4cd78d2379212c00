/* A run in other tools' formats, which docs/exports.md describes.
 *
 * Slices and actions are too many to hold in memory, so those two writers take them one at a time, through
 * functions that can be given to a query as callbacks. Ending a writer frees it. */
#pragma once

#include "report/model/history.h"

#include <stdio.h>

typedef struct mt_perfetto mt_perfetto;

mt_perfetto *mt_begin_perfetto(FILE *out, const mt_report *report);

/* Writes a GPU's counters, from its history. The slices that follow are that GPU's. */
void mt_put_perfetto_gpu(mt_perfetto *perfetto, const mt_gpu *gpu);
void mt_put_perfetto_slice(void *perfetto, const mt_slice *slice);
void mt_end_perfetto(mt_perfetto *perfetto);

typedef struct mt_torch_snapshot mt_torch_snapshot;

/* `stacks` may grow meanwhile, but must hold each action's stack by the time that the action is put. */
mt_torch_snapshot *mt_begin_torch_snapshot(FILE *out, const mt_gpu *gpu, const mt_call_tree *stacks);
void mt_put_torch_action(void *snapshot, const mt_action *action);
void mt_end_torch_snapshot(mt_torch_snapshot *snapshot, const mt_segments *segments);

void mt_put_folded_stacks(FILE *out, const mt_call_tree *stacks, const mt_stack_rows *rows);

/* These two formats take each GPU in turn, with a history of its steps' peaks. Devices are named where the
 * rank alone does not tell them apart. */
void mt_begin_csv(FILE *out, bool names_devices);
void mt_put_csv_steps(FILE *out, const mt_gpu *gpu, bool names_devices);

void mt_begin_tensorboard(FILE *out, const mt_report *report);
void mt_put_tensorboard_steps(FILE *out, const mt_gpu *gpu, bool names_devices);
