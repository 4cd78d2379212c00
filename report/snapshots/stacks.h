/* What a snapshot's stacks say of the work that they are in, and their definitions in a trace. */
#pragma once

#include "report/snapshots/output.h"
#include "report/snapshots/snapshot.h"

enum {
    MT_STACK_IN_MODULE = 1,
    MT_STACK_IN_ENGINE = 2,    /* autograd's, by a native frame or the function that its thread began with */
    MT_STACK_LACKS_PYTHON = 4, /* as on autograd's thread */
    MT_STACK_CALLS_BACKWARD = 8,
    MT_STACK_IN_OPTIMIZER = 16, /* and not in its closure */
    MT_STACK_MAKES_STATE = 32,  /* an optimizer's */
    MT_STACK_MAKES_WEIGHTS = 64,
    MT_STACK_HAS_NATIVE = 128,
    MT_STACK_IN_THREAD = 256,  /* one of Python's, other than the main one */
    MT_STACK_IN_LIBRARY = 512, /* making cuBLAS's workspace or DDP's buckets */
};

typedef struct {
    uint64_t root;         /* equal for stacks that begin in the same Python function; 0 if there is none */
    uint64_t call;         /* equal for stacks under the same call of an outermost module */
    const char *optimizer; /* its class, if the files tell */
    uint32_t python, native, backward_caller; /* ids, once it is defined */
    uint16_t traits;
    bool is_studied, is_defined;
} mt_stack_facts;

typedef struct {
    const mt_snapshot *snapshot;
    mt_output *out;
    mt_map stacks, frames;
} mt_stacks_cache;

mt_stack_facts mt_study_stack(mt_stacks_cache *cache, uint32_t stack);

/* The same, with its ids. */
mt_stack_facts mt_define_stack(mt_stacks_cache *cache, uint32_t stack);

void mt_stacks_cache_free(mt_stacks_cache *cache);
