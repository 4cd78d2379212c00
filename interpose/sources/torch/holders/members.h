/* Names the reference from an object to one of its members, as a person would type it. */
#pragma once

#include "interpose/sources/torch/holders/reach.h"

/* What an object is to its owner, where that decides how its own members are named. */
typedef enum { MT_ORDINARY, MT_ATTRIBUTES, MT_CELLS } mt_standing;

typedef struct {
    const char *name; /* of an attribute, without its dot; or NULL */
    const char *text; /* otherwise what is added to the path, which may be empty */
    unsigned through;
    uint64_t length, maxlen; /* if the object is a deque that has a maxlen */
    mt_standing standing;    /* of the member */
    bool is_local;           /* the name is of a variable in the frame that is the object */
} mt_step;

/* The names of one object's members. Start it zeroed. */
typedef struct {
    PyObject *object;
    mt_standing standing;
    mt_map names;
    mt_frame_facts frame; /* if the object is one */
} mt_members;

/* `owner` is the object that this one is a member of, or NULL. */
void mt_read_members(mt_members *members, PyObject *object, mt_standing standing, PyObject *owner);
mt_step mt_step_to(const mt_members *members, PyObject *member);
void mt_free_members(mt_members *members);
