/* What a PyTorch memory snapshot holds, without the repetition of its pickle. Long tables are on disk. */
#pragma once

#include "base/keys.h"
#include "base/text.h"
#include "report/index/table.h"

/* A stack is its number in `stacks`. An empty one was recorded, and had no frames. */
enum { MT_NO_STACK, MT_EMPTY_STACK };

enum { MT_ROUNDING_INTERVALS = 16, MT_MOST_SEGMENTS = 1 << 20 };

/* A run of rows in one of the tables of members. */
typedef struct {
    uint32_t first, count;
} mt_members_run;

typedef struct {
    uint32_t file, function; /* texts */
    uint64_t line;
} mt_snapshot_frame;

typedef enum {
    MT_ACTION_OTHER,
    MT_ACTION_ALLOC,
    MT_ACTION_FREE_REQUESTED,
    MT_ACTION_FREE_COMPLETED,
    MT_ACTION_SEGMENT_ALLOC,
    MT_ACTION_SEGMENT_FREE,
    MT_ACTION_SEGMENT_MAP,
    MT_ACTION_SEGMENT_UNMAP,
    MT_ACTION_OOM,
} mt_snapshot_action;

/* One of the history's. */
typedef struct {
    uint64_t address; /* of an OOM: the bytes that were free on the card, plus one; 0 if unknown */
    uint64_t size;    /* of a block: as it was asked for */
    uint64_t time;    /* in microseconds; 0 before PyTorch 2.2 */
    uint32_t stack;
    uint32_t owner : 24, action : 8;
} mt_snapshot_entry;

typedef struct {
    uint64_t stream, pool[2];
} mt_snapshot_owner;

typedef struct {
    uint64_t size, requested;
    uint32_t stack;
    bool is_allocated, is_pending;
} mt_snapshot_block;

typedef struct {
    uint64_t address, size;
    mt_members_run blocks;
    uint32_t stack, owner;
    uint8_t device;
    bool is_expandable;
} mt_snapshot_segment;

/* The start or end of a record_function range. */
typedef struct {
    uint64_t time;
    uint32_t name;
    bool is_start;
} mt_snapshot_annotation;

typedef struct {
    uint32_t text;           /* PYTORCH_CUDA_ALLOC_CONF */
    uint64_t max_split_size; /* 0 if there is none */
    uint64_t divisions[MT_ROUNDING_INTERVALS];
} mt_allocator_rules;

typedef enum {
    MT_OF_FRAMES,
    MT_OF_ENTRIES,
    MT_OF_BLOCKS,
    MT_OF_SEGMENTS,
    MT_OF_ANNOTATIONS,
    MT_OF_HISTORIES, /* each member is a run of entries, by its number in `runs` */
    MT_MEMBER_KINDS
} mt_member_kind;

/* Start it zeroed, and do not move it. */
typedef struct {
    mt_tables tables;
    MT_TABLE(char) characters;
    MT_TABLE(uint64_t) texts; /* where each begins; text 0 is empty */
    MT_TABLE(mt_snapshot_frame) frames;
    MT_TABLE(mt_snapshot_entry) entries;
    MT_TABLE(mt_snapshot_owner) owners;
    MT_TABLE(mt_snapshot_block) blocks;
    MT_TABLE(mt_snapshot_segment) segments;
    MT_TABLE(mt_snapshot_annotation) annotations;
    MT_TABLE(uint32_t) members[MT_MEMBER_KINDS]; /* of lists, since a pickle may put one row in many */
    MT_TABLE(mt_members_run) stacks, runs;       /* a stack's frames are innermost first */

    mt_members_run all_segments, all_annotations, histories; /* the last by device */
    mt_allocator_rules rules;
} mt_snapshot;

/* A table's row for the member at that place in a run. */
#define MT_MEMBER(snapshot, table, kind, run, place)                                                         \
    (&(snapshot)->table.items[(snapshot)->members[kind].items[(run).first + (place)]])

static inline const char *mt_snapshot_text(const mt_snapshot *snapshot, uint32_t text) {
    return &snapshot->characters.items[snapshot->texts.items[text]];
}

/* One device's part of a snapshot. */
typedef struct {
    mt_snapshot *snapshot;
    unsigned device;
    mt_members_run history;
    MT_LIST(mt_snapshot_segment) segments;
} mt_snapshot_device;

static inline mt_snapshot_entry mt_entry_at(const mt_snapshot_device *of, uint32_t place) {
    mt_note_use(&of->snapshot->tables, sizeof(uint64_t));
    return *MT_MEMBER(of->snapshot, entries, MT_OF_ENTRIES, of->history, place);
}
