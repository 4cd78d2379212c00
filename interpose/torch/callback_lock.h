/* Keeps fork from copying PyTorch's lock on its list of range callbacks while that is held.
 *
 * Each thread copies the list under that lock, at its first operator and after every change. Our callback is
 * such a change, and makes the copy call malloc, which waits for as long as a fork lasts. So the child would
 * be born with the lock taken, and hang at its first operator. PyTorch does not export the lock, so it is
 * found by watching which one is taken while the callback is added. */
#pragma once

/* Call these around at::addGlobalCallback, whose address the first takes. */
void mt_watch_for_callback_lock(const void *add_callback);
void mt_stop_watching_for_callback_lock(void);
