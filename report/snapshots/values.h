/* Turns a pickle's values into a snapshot's rows as each is finished, so that no tree of them is ever held. A
 * dictionary is known by its keys, and a list by its members. */
#pragma once

#include "report/snapshots/snapshot.h"

enum { MT_DEEPEST_NESTING = 64 };

#define MT_NOT_A_SNAPSHOT                                                                                    \
    "is a pickle, but not a PyTorch memory snapshot. Make one with torch.cuda.memory._dump_snapshot()."
#define MT_NESTED_TOO_DEEPLY                                                                                 \
    "is nested more than 64 deep, so it is not a PyTorch memory snapshot. Make one with "                    \
    "torch.cuda.memory._dump_snapshot()."
#define MT_DAMAGED_SNAPSHOT(cause) "is damaged: " cause ". Copy it again, or dump a new snapshot."
#define MT_OVERSIZED_SNAPSHOT(what)                                                                          \
    "has more " what " than a snapshot may (see docs/snapshots.md). Record with a smaller max_entries."

typedef enum {
    MT_VALUE_UNSET,
    MT_VALUE_OTHER, /* of no use to a report */
    MT_VALUE_NUMBER,
    MT_VALUE_TEXT,
    MT_VALUE_PAIR,
    MT_VALUE_OPEN, /* a list or dictionary that may get more */
    MT_VALUE_EMPTY_LIST,
    MT_VALUE_DIVISIONS,
    MT_VALUE_RULES,
    MT_VALUE_SNAPSHOT,
    MT_VALUE_ROW,                                   /* plus an mt_member_kind */
    MT_VALUE_LIST = MT_VALUE_ROW + MT_MEMBER_KINDS, /* likewise */
} mt_value_kind;

typedef struct {
    uint64_t content; /* but for a number, it fits in 48 bits */
    uint32_t memo;    /* of an open value: its place in the memo, plus one */
    uint8_t kind, depth;
} mt_value;

typedef struct mt_container mt_container;

/* Begin it with mt_begin_values. After an error, calls are harmless and their results mean nothing. */
typedef struct {
    mt_snapshot *snapshot;
    mt_error error; /* follows the file's name */
    bool looks_like_snapshot;
    mt_keys texts, frames, stacks, owners;
    MT_LIST(mt_container *) containers;
    MT_LIST(uint32_t) spare_containers;
    mt_allocator_rules rules;
} mt_values;

void mt_begin_values(mt_values *values, mt_snapshot *snapshot);
void mt_values_free(mt_values *values);

static inline void mt_refuse(mt_values *values, mt_error error) {
    values->error = values->error ? values->error : error;
}

mt_value mt_text_value(mt_values *values, const char *bytes, size_t size);
mt_value mt_open_value(mt_values *values, bool is_dictionary);
bool mt_is_open_dictionary(const mt_values *values, const mt_value *value);

/* The items must be closed. Those of a dictionary are keys and values in turn. */
void mt_add_items(mt_values *values, mt_value *open, bool are_pairs, const mt_value *items, size_t count);
mt_value mt_tuple_value(mt_values *values, const mt_value *items, size_t count);

mt_value mt_close_value(mt_values *values, mt_value open);

/* Takes the pickle's one closed value for the snapshot. */
void mt_accept_root(mt_values *values, mt_value root);
