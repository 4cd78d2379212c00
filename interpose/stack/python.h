/* The calling thread's Python frames, read directly. They cannot change while the thread is in native
 * code, so this takes no GIL, allocates no Python object and runs no Python. */
#pragma once

#include "interpose/runtime/cache.h"
#include "interpose/runtime/listeners.h"
#include "interpose/stack/python_api.h"

typedef struct mt_live_frame mt_live_frame;

enum { MT_DEEPEST_STACK = 512, MT_LONGEST_CODE_NAME = 1024 };

typedef struct {
    char file[MT_LONGEST_CODE_NAME], function[MT_LONGEST_CODE_NAME];
    uint32_t line;
    PyObject *code, *globals;
} mt_frame_facts;

/* False for a frame that runs no code of the job's, or is still being set up. */
bool mt_read_frame(const mt_live_frame *frame, mt_frame_facts *facts);

/* These two need the GIL. The first is for any thread, and gives its innermost frames, innermost first. */
size_t mt_list_frames_of(const void *thread, const mt_live_frame *frames[MT_DEEPEST_STACK]);
const mt_live_frame *mt_frame_in_object(const PyObject *object);

/* Picks out frames by their code. */
typedef bool mt_frame_test(const char *file, const char *function);

/* A framework marks the frames of its modules' calls. The answers are cached with each stack. */
MT_NOTICE(bool, marks_frame, (const char *file, const char *function));

typedef struct {
    uint32_t id; /* 0 if there are no frames */
    const mt_live_frame *innermost_marked, *outermost_marked;
    uint32_t outside_marked; /* the stack that called the outermost marked frame */
    const mt_cached *known;  /* in the thread's cache; NULL if it is not there */
} mt_python_stack;

/* Leaves out the `outer_frames` outermost frames. Needs an entered guard. */
mt_python_stack mt_capture_python_stack(size_t outer_frames);

/* Whether it would give that stack again, or for NULL no frames. If so, it gives the first locals of the
 * innermost and outermost marked frames. Needs no guard. */
bool mt_is_at_python_stack(const mt_cached *known, size_t outer_frames, PyObject *marked_locals[2]);

/* Set whenever a new stack has a frame in a notebook's cell. */
extern _Atomic bool mt_has_met_cell;

size_t mt_python_depth(void);

/* How many threads have a frame. Needs the GIL. */
size_t mt_count_python_threads(void);

/* From now on, every other thread has no frames: the interpreter is about to free them, even while a
 * daemon thread is still allocating. */
void mt_python_is_exiting(void);
bool mt_is_python_exiting(void);
bool mt_is_exiting_thread(void);

/* The outermost frame that passes, or NULL. Slow. */
const mt_live_frame *mt_find_python_frame(mt_frame_test *passes);

/* A frame's nth local variable, borrowed, or NULL. Arguments come first. */
PyObject *mt_python_local(const mt_live_frame *frame, size_t index);
