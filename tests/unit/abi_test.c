/* C returns a large struct as C++ returns any object, so the compiler can play both sides of a hook. */
#include "interpose/arch/abi.h"

#include <criterion/criterion.h>
#include <dlfcn.h>

typedef struct {
    mt_word words[10];
} object;

typedef struct {
    mt_word first, second;
} pair;

/* More than fit in registers. */
#define PARAMETERS                                                                                           \
    pair a, mt_word b, mt_word c, mt_word d, mt_word e, mt_word f, mt_word g, mt_word h, mt_word i

static object make(PARAMETERS) {
    return (object){{a.first, a.second, b, c, d, e, f, g, h, i}};
}

static void *volatile original = (void *)make;

MT_EXPORT_CXX("hooked_make", hook_make, MT_CXX_RESULT place, PARAMETERS) {
    __typeof__(hook_make) *real = original;
    place = MT_CALL_CXX(real, place, a, b, c, d, e, f, g, h, i);
    ((object *)mt_cxx_address(place))->words[0] += 100;
    return place;
}

MT_CXX_CALLBACK(fill, MT_CXX_RESULT place, mt_word last) {
    *(object *)mt_cxx_address(place) = (object){.words[9] = last};
    return place;
}

Test(abi, a_hook_passes_on_every_argument_and_finds_the_result) {
    object (*call)(PARAMETERS) = dlsym(RTLD_DEFAULT, "hooked_make");
    cr_assert_not_null(call);
    object made = call((pair){1, 2}, 3, 4, 5, 6, 7, 8, 9, 10);
    cr_assert_arr_eq(made.words, ((mt_word[]){101, 2, 3, 4, 5, 6, 7, 8, 9, 10}), sizeof made);
}

Test(abi, a_callback_builds_its_result_where_the_caller_wants_it) {
    object (*volatile call)(mt_word) = (void *)MT_CXX_ENTRY(fill);
    cr_assert_eq(call(7).words[9], 7);
}
