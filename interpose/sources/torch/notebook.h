/* Tells the trace which cell of a notebook each of IPython's made-up files is. */
#pragma once

/* Needs the GIL, and runs no bytecode. Call it outside a guard. */
void mt_name_new_cells(void);
