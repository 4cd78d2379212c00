#include "interpose/runtime/thread.h"

MT_THREAD_LOCAL mt_thread mt_this_thread;

uint32_t mt_thread_number(void) {
    static _Atomic uint32_t threads;
    return mt_this_thread.number ? mt_this_thread.number : (mt_this_thread.number = ++threads);
}
