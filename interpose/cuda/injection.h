/* How the driver and NVTX come to call us, and who holds CUPTI's one slot. */
#pragma once

/* At load. Names this library in the variables that the driver and NVTX read, unless another tool has. */
void mt_offer_injection(void);

/* Puts into the trace whether the driver's calls are seen. Needs an entered guard. */
void mt_record_cupti_state(void);
