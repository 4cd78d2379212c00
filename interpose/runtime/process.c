#include "interpose/runtime/process.h"

#include "interpose/runtime/quick_path.h"

MT_QUICK_DATA _Atomic bool mt_is_asleep, mt_has_inherited_gpu;

static _Atomic bool is_only_worker, began_as_worker;

bool mt_is_worker(void) {
    return is_only_worker;
}

bool mt_began_as_worker(void) {
    return began_as_worker;
}

void mt_set_worker(bool is_worker) {
    is_only_worker = is_worker;
    began_as_worker = began_as_worker || is_worker;
}
