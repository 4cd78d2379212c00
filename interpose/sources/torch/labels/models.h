/* The job's modules as trees: their names, weights and buffers. Needs the GIL and an entered guard. */
#pragma once

#include "interpose/sources/torch/labels/objects.h"

/* Which threads have called a module, or one around it, with gradients on. */
enum { MT_TRAINED_BY_CALLER = 1, MT_TRAINED_BY_OTHERS = 2 };

typedef struct {
    uint32_t module; /* its id; 0 for none */
    uint16_t trainers;
    bool is_of_main_model;
    bool is_idle; /* no part of its model has been called with gradients on, though another model has */
} mt_owner;

typedef struct {
    PyObject *object;
    mt_owner owner;
} mt_owned_object;

typedef MT_LIST(mt_owned_object) mt_owned_objects;

/* The model being trained comes first. A weight that several modules share is there for each. */
typedef struct {
    mt_owned_objects modules, weights, buffers;
    mt_objects references; /* that had to be taken; the caller releases them */
    bool is_short;         /* memory ran out, so some are missing */
} mt_models;

/* Also tells the trace each name that is new. `thread` is the caller's number, or 0. */
mt_models mt_read_models(uint32_t thread);

/* Frees all but the references. */
void mt_free_models(mt_models *models);
