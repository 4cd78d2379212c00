/* The first pass over a trace: its timeline, and each device's counters. */
#pragma once

#include "report/index/timeline.h"

typedef struct {
    uint64_t event, size, context, shape, range;
    bool was_retried;
} mt_refusal;

typedef struct {
    uint64_t call, error, size, context, count;
} mt_failure;

typedef struct {
    uint64_t name;
    int64_t peak;
    uint64_t position; /* at which it was first reached */
} mt_range_peak;

typedef struct {
    uint64_t count;
    uint64_t first; /* the position at which it first began */
} mt_range_use;

/* On a timeline: its peak and its end. */
enum { MT_POINTS_OF_A_GAP = 2 };

/* A highest point. */
typedef struct {
    int64_t bytes;
    uint64_t position;
} mt_peak;

typedef struct {
    bool is_used, has_recomputed, has_compiled;
    int64_t max_allocated, max_reserved;
    uint64_t peak; /* the position at which max_allocated was first reached */
    int64_t older_at_peak;
    MT_LIST(mt_peak) crests; /* of each stretch in which it allocated; a long list */
    uint64_t first_context;
    int64_t max_process;
    bool peaked_in_partial_step;
    uint64_t allocations, changes;
    int64_t trainable_parameters, frozen_parameters;
    MT_LIST(mt_refusal) refusals;
    uint64_t last_request; /* its event */
    int64_t max_libraries; /* decides the peak of a device with no tensors */
    MT_LIST(mt_failure) failures;
    MT_LIST(mt_range_peak) ranges;
    mt_keys failure_index, range_index;
    bool has_whole_sample;
    mt_sample_gap gap; /* of the latest sample */
} mt_device_survey;

typedef struct {
    mt_timeline timeline;
    mt_device_survey devices[MT_MAX_DEVICES];
    mt_range_use *ranges; /* by name */
    unsigned devices_end; /* above every one that is used */
    uint64_t events;
    bool has_shut_down, has_trailer, was_detached, is_abridged;
    uint8_t exit_status;    /* in the trailer */
    uint64_t last_progress; /* the last event that shows training or inference going on */
} mt_survey;

/* For whoever would otherwise need a pass of their own. Either function may be NULL. */
typedef struct {
    void *owner;
    void (*on_event)(void *owner, const mt_event *event);
    void (*on_host)(void *owner, const mt_record *record);
} mt_survey_listener;

/* The listener may be NULL. Free the survey whatever the status. */
mt_read_status mt_survey_trace(const mt_trace *trace, const mt_survey_listener *listener, mt_survey *survey);
void mt_survey_free(mt_survey *survey);
