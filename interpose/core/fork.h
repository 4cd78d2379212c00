#pragma once

/* In a forked child: drops the parent's trace and every id that refers to it, and renews the locks, which
 * threads that no longer exist may hold. Nothing is freed, since that would copy its pages.
 */
void mt_forget_parent(void);
