#include "interpose/runtime/peaks.h"

_Atomic uint64_t mt_peaks[MT_LEVELS][MT_MAX_DEVICES];
