/* A pass that follows each tensor of one device from its birth to its death, when all is known of it. */
#pragma once

#include "report/index/timeline.h"

/* What the job said a block is. */
typedef struct {
    mt_label_kind kind; /* 0 if it said nothing */
    uint32_t module, shape;
    bool is_final; /* given after setup, when requires_grad has settled */
} mt_label;

typedef struct {
    uint64_t size, born, died; /* died is MT_NEVER if it outlived the script */
    uint64_t since, until; /* a weight that is frozen or thawed is told in parts: the events of this one */
    uint32_t context, shape, range;
    uint32_t place; /* among the blocks of its step, context and shape that outlived their phase */
    mt_label label;
    mt_host_facts host;
    bool is_uploaded;
    bool outlived_recompute;
    bool is_collected;  /* by Python's garbage collector */
    uint64_t last_walk; /* the last labelling walk before it died; 0 if there was none */
    mt_role role;       /* left for mt_assign_role */
} mt_life;

static inline bool mt_is_live_at(const mt_life *life, uint64_t position) {
    return life->since < position && position <= life->until;
}

static inline uint32_t mt_shape_of(const mt_life *life) {
    return life->label.shape && life->label.kind != MT_LABEL_MODULE_ARGUMENT ? life->label.shape
                                                                             : life->shape;
}

typedef struct {
    uint64_t born;
    mt_label label;
} mt_precedent;

/* The blocks of one context and shape that the latest walk to label any of them did label, oldest first. */
typedef struct {
    uint64_t walk;
    MT_LIST(mt_precedent) blocks;
} mt_precedents;

/* What only the whole trace tells, and roles need. */
typedef struct {
    mt_keys precedent_index; /* by mt_origin */
    MT_LIST(mt_precedents) precedents;
    mt_keys batch_stacks; /* Python stacks that allocate in data phases */
    uint8_t *phases;      /* by context: that of its latest allocation outside a gap, plus one */
} mt_hindsight;

static inline uint64_t mt_origin(uint32_t context, uint32_t shape) {
    return (uint64_t)context << 32 | shape;
}

/* Any of the functions may be NULL. Events are those of every device. */
typedef struct {
    void *owner;
    void (*on_event)(void *owner, const mt_replay *replay, const mt_event *event);
    void (*on_sample)(void *owner, const mt_replay *replay, const mt_record *sample);
    void (*on_life)(void *owner, mt_life *life);
} mt_life_listener;

/* Fills in the hindsight, unless it is NULL. Free that whatever the status. */
mt_read_status mt_follow_lives(const mt_trace *trace, const mt_timeline *timeline, unsigned device,
                               const mt_life_listener *listener, mt_hindsight *hindsight);
void mt_hindsight_free(mt_hindsight *hindsight);
