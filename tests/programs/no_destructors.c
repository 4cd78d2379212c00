/* Preloaded into the fork server, it leaves out the static destructors of PyTorch's operator libraries. They
 * unregister thousands of operators, which takes longer than most forked jobs do. */
#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

int register_destructor(void (*destructor)(void *), void *object, void *library) __asm__("__cxa_atexit");
int register_destructor(void (*destructor)(void *), void *object, void *library) {
    static _Thread_local void *latest;
    static _Thread_local bool is_left_out;
    if (library != latest) { /* dladdr searches all of a library's symbols. */
        Dl_info about;
        is_left_out = dladdr(library, &about) && strstr(about.dli_fname, "/libtorch_c");
        latest = library;
    }
    __typeof__(register_destructor) *real = dlsym(RTLD_NEXT, "__cxa_atexit");
    return is_left_out ? 0 : real(destructor, object, library);
}
