/* Turns the links that lead to tensors into paths, and writes them to the trace. Needs an entered guard. */
#pragma once

#include "interpose/sources/torch/holders/reach.h"

void mt_emit_holders(mt_reach *reach);
