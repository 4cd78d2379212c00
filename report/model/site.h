/* Where in the job's code something was allocated. */
#pragma once

#include "base/list.h"

/* Without debug information, a native frame's file is its library and its line is 0. */
typedef struct {
    const char *file, *function;
    uint64_t line;
} mt_frame;

/* The function of a frame with no file, which stands for the unknown stacks of older memory. */
#define MT_BEFORE_ATTACH "(before the attach)"
#define MT_BEFORE_HISTORY "(before the history)"

/* What the file of a frame in a notebook begins with, as in "Cell In[2]". */
#define MT_CELL_FILE "Cell In["

/* Innermost first. */
typedef MT_LIST(mt_frame) mt_frames;

typedef struct {
    mt_frame at;   /* the innermost frame outside torch and the standard library, else the native caller */
    mt_frame user; /* the innermost outside all installed packages; no file if there is none */
} mt_site;

/* Both are empty unless stacks were asked for. */
typedef struct {
    mt_frames python, native;
} mt_stacks;

/* With the user's line, if that is another: "layers.py:5 (from train.py:9)". */
const char *mt_site_words(const mt_site *site);

/* "model.py:23", with the path made as short as it can be and still be found. */
const char *mt_location_words(const mt_frame *frame);

void mt_stacks_free(mt_stacks *stacks);
