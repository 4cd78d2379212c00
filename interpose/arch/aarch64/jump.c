#include "interpose/arch/abi.h"

/* A jump through x16 may land wherever a call may. */
__asm__(".hidden mt_jump_to_cxx");
MT_STUB("mt_jump_to_cxx", "fmov x16, d0\nfmov x8, d1\nbr x16");
