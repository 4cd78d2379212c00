/* In a mount namespace of its own, every mount is made read-only, and folders get writable layers. So
 * whatever cannot have a layer is still safe.
 *
 * Layers are kept in a store: the scratch folder, or one in RAM. There, the folder N holds a layer's changes,
 * and the link N.over names the real folder that it covers. */
#pragma once

#include "tools/sandbox/plan.h"

#define MT_LAYER_LINK ".over"

/* Tries a layer for real, so call it in a child process that then exits. */
bool mt_can_add_layers(const mt_sandbox *sandbox);

/* Gives a descriptor of the store in RAM. After a failure the process must not go on. */
bool mt_add_layers(const mt_sandbox *sandbox, int *ram_store);
