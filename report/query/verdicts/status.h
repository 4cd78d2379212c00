/* Reads what a job under `fit` last said of itself. */
#pragma once

#include "report/index/index.h"
#include "report/model/progress.h"

mt_status mt_status_of(mt_index *index);
