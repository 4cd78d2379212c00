#pragma once

/* Does what preloading would have: points every loaded library's imports at our hooks. They stay so, since a
 * thread may be inside a hook at any time, and cost next to nothing between attaches. */
void mt_redirect_imports(void);
