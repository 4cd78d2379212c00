/* Joins contexts' Python and native stacks into one tree, and marks the frames that are plumbing. */
#pragma once

#include "report/model/history.h"
#include "trace/contexts.h"

/* Start it with the first three set, and the rest zeroed. */
typedef struct {
    const mt_reader *reader;
    mt_call_tree *tree;
    bool with_native; /* without, only a context that has no Python stack gets its native one */
    mt_keys frame_index, call_index, stack_index, symbol_index;
    MT_LIST(uint32_t) stacks;
    MT_LIST(mt_frames) symbols;
} mt_tree_builder;

uint32_t mt_add_stack(mt_tree_builder *builder, const mt_context *context);

/* Leaves the tree. */
void mt_tree_builder_free(mt_tree_builder *builder);
