/* Loading only settles where the run will go. Recording begins with the first CUDA context or request for
 * memory, so a shell or a launcher writes nothing, and ends at exit. */
#pragma once

/* Cheap after the first call. Call it outside a guard. Keeps errno. */
void mt_begin_recording(void);
