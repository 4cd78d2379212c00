/* How a module reaches one that it may not include: it gives a notice, to which any module may listen.
 *
 * The linker gathers a notice's listeners in a section of its name. So there is no list to keep, no lock and
 * no start-up order, and a notice may be given in a signal handler or a forked child. Listeners run on the
 * caller's thread, in no particular order. */
#pragma once

#define MT_LISTENERS_BOUND(name, bound)                                                                      \
    extern mt_##name##_listener *const mt_##bound##_##name[] __asm__("__" #bound "_mt_on_" #name)            \
        __attribute__((weak, visibility("hidden")))

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define MT_NOTICE(result, name, parameters)                                                                  \
    typedef result mt_##name##_listener parameters;                                                          \
    MT_LISTENERS_BOUND(name, start);                                                                         \
    MT_LISTENERS_BOUND(name, stop)
/* NOLINTEND(bugprone-macro-parentheses) */

#define MT_LISTEN(name, function)                                                                            \
    static mt_##name##_listener *const listening_##name##_##function                                         \
        __attribute__((used, section("mt_on_" #name))) = (function)

#define MT_EACH_LISTENER(name)                                                                               \
    for (mt_##name##_listener *const *each_ = mt_start_##name; each_ < mt_stop_##name; each_++)

#define MT_NOTIFY(name, ...) __extension__({ MT_EACH_LISTENER(name) (*each_)(__VA_ARGS__); })

/* The first answer that is not 0, or else 0. */
#define MT_ASK(name, ...)                                                                                    \
    __extension__({                                                                                          \
        __typeof__(mt_start_##name[0](__VA_ARGS__)) answer_ = 0;                                             \
        MT_EACH_LISTENER(name)                                                                               \
        answer_ = answer_ ? answer_ : (*each_)(__VA_ARGS__);                                                 \
        answer_;                                                                                             \
    })
