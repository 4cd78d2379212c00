#pragma once

/* In a forked child: drops the parent's trace and every id that refers to it, and renews the locks, which
 * threads that no longer exist may hold. Nothing is freed, since that would copy its pages.
 * Each module's part of this is its function mt_forget_..._in_child. */
void mt_forget_parent(void);
