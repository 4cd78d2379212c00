/* A checkpoint is often mapped whole and used where it lies, so that one block holds many tensors. Each that
 * a walk labels is told as a life of its own. */
#pragma once

#include "report/index/lives.h"

void mt_label_part_of_file(mt_block *file, uint64_t offset, uint64_t size, mt_label label);

/* Gives the listener each labelled part of the whole life, and then the rest. */
void mt_close_parts_of_file(const mt_block *file, mt_life whole, const mt_life_listener *listener);
