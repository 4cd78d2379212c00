/* Judges where the job connects or sends to: only a socket of one of its own processes may be reached. */
#pragma once

#include "tools/sandbox/traps.h"

mt_trap_verdict mt_judge_connection(const mt_sandbox *sandbox, const mt_trapped_call *call);
