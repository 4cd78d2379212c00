/* What memtrace keeps for each thread, together, so that a hook touches one line of the processor's cache. */
#pragma once

#include "interpose/arch/abi.h"

#include <stdbool.h>

typedef struct {
    bool is_busy;          /* inside a hook's own work */
    bool is_collecting;    /* inside a run of Python's garbage collector */
    bool is_own, is_mute;  /* see mt_claim_thread */
    bool takes_bus_errors; /* SIGBUS is known not to be blocked */
    uint32_t number;
    uint64_t caches_cleared;
    struct mt_writer *volatile writer; /* whose mappings it is touching; see bus_errors.h */
} mt_thread;

extern MT_THREAD_LOCAL mt_thread mt_this_thread;

/* A small number for the calling thread, from 1. */
uint32_t mt_thread_number(void);
