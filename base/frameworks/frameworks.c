#include "base/frameworks/frameworks.h"

const mt_framework_row mt_frameworks[MT_FRAMEWORKS] = {
#define FRAMEWORK(id, ...) [id] = {.name = __VA_ARGS__},
#include "base/frameworks/all.def"
};

mt_framework_row mt_sole_framework(mt_framework_set set) {
    return __builtin_popcount(set) == 1 ? mt_frameworks[__builtin_ctz(set)] : (mt_framework_row){0};
}
