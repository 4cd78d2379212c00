#pragma once

/* Subscribes to record_function ranges: PyTorch's own (optimizer steps, data loading) and the user's. */
void mt_follow_ranges(void);
