/* Searches the objects that no root leads to. As the garbage collector would, it tells those that only hold
 * one another from those that something outside Python's sight holds. It frees nothing. */
#pragma once

#include "interpose/sources/torch/holders/reach.h"

void mt_search_orphans(mt_reach *reach);
