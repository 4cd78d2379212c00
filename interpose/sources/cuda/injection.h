/* How the driver and NVTX come to call us, and who is CUPTI's one subscriber. */
#pragma once

#include <stdbool.h>

/* At load. Names this library in the variables that the driver and NVTX read, unless another tool has. */
void mt_offer_injection(void);

/* A dormant process leaves CUPTI alone, which takes memory on the card, until it has to record. It then stays
 * subscribed, since calls are under way at any time. Call these outside a driver callback and a guard. */
void mt_subscribe_late(bool has_cuda_started);
void mt_subscribe_if_put_off(void);

/* Puts into the trace whether the driver's calls are seen. Needs an entered guard. */
void mt_record_cupti_state(void);
