#include "interpose/sources/cuda/injection.h"

#include "base/scope.h"
#include "cupti/abi.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/loader.h"
#include "interpose/runtime/message.h"
#include "interpose/runtime/recorder.h"
#include "interpose/runtime/relocations.h"
#include "interpose/sources/cuda/calls.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRIVER_VARIABLE "CUDA_INJECTION64_PATH"
#define NVTX_VARIABLE "NVTX_INJECTION64_PATH"
#define CHOICE_VARIABLE "MEMTRACE_CUPTI"
#define CONSEQUENCE ", so what NCCL, cuBLAS and statically linked code allocate will show as unexplained. "
#define CURE "Set " CHOICE_VARIABLE " to a libcupti that suits the driver."

enum { CUPTI_NOT_INITIALISED = 15 };

static const char *_Atomic state;
static _Atomic pid_t subscribed_in;
static _Atomic bool was_put_off;
static char own_path[PATH_MAX];

static bool is_turned_off(void) {
    const char *choice = getenv(CHOICE_VARIABLE);
    return choice && strcmp(choice, "0") == 0;
}

static void offer(const char *variable) {
    const char *present = getenv(variable);
    if (!present || !*present)
        setenv(variable, own_path, 1);
}

void mt_offer_injection(void) {
    mt_loaded_object ourselves;
    if (!mt_object_at((uintptr_t)own_path, &ourselves) || !realpath(ourselves.name, own_path))
        return;
    offer(NVTX_VARIABLE);
    if (!is_turned_off())
        offer(DRIVER_VARIABLE);
}

static bool is_anothers(void) {
    const char *injected = getenv(DRIVER_VARIABLE);
    return injected && *injected && strcmp(injected, own_path) != 0;
}

void mt_record_cupti_state(void) {
    mt_set_property("cupti", state             ? state
                             : is_turned_off() ? MT_CUPTI_OFF
                             : is_anothers()   ? MT_CUPTI_TAKEN
                                               : MT_CUPTI_NOT_CALLED);
}

static void set_state(const char *next) {
    state = next;
    MT_GUARD(guard);
    if (guard.entered)
        mt_record_cupti_state();
}

static const char *explain_refusal(int error) {
    const char *card = error == MT_CUPTI_VIRTUALISED_CARD    ? "a virtualised card"
                       : error == MT_CUPTI_CONFIDENTIAL_CARD ? "a card in confidential computing mode"
                       : error == MT_CUPTI_MINING_CARD       ? "a mining card"
                                                             : NULL;
    if (card)
        mt_say("CUPTI does not work on %s (error %d)" CONSEQUENCE
               "Tensors are still recorded. Set " CHOICE_VARIABLE "=0 not to try it.",
               card, error);
    else
        mt_say("CUPTI refused us (error %d)" CONSEQUENCE CURE, error);
    return card ? MT_CUPTI_UNSUPPORTED : MT_CUPTI_REFUSED;
}

static void stand_before_lookups(void);

static const char *subscribe(void) {
    const char *choice = getenv(CHOICE_VARIABLE);
    int error;
    switch (mt_subscribe(&mt_driver_sink, choice && *choice && strcmp(choice, "1") != 0 ? choice : NULL,
                         &error)) {
    case MT_SUBSCRIBED:
        subscribed_in = getpid();
        stand_before_lookups();
        return MT_CUPTI_ON;
    case MT_NO_CUPTI:
        mt_say("CUPTI was not found" CONSEQUENCE "Install it, or set " CHOICE_VARIABLE " to its path.");
        return MT_CUPTI_MISSING;
    case MT_DRIVER_TOO_OLD:
        mt_say("CUPTI needs a newer driver" CONSEQUENCE CURE);
        return MT_CUPTI_REFUSED;
    case MT_SLOT_TAKEN:
        return MT_CUPTI_TAKEN;
    case MT_SLOT_GIVEN_UP:
        return MT_CUPTI_GAVE_WAY;
    default:
        return explain_refusal(error);
    }
}

static void subscribe_once(void) {
    static atomic_flag was_called = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&was_called))
        set_state(is_turned_off() ? MT_CUPTI_OFF : subscribe());
}

void mt_subscribe_late(bool has_cuda_started) {
    if (is_anothers())
        return;
    was_put_off = !has_cuda_started;
    if (has_cuda_started)
        subscribe_once();
}

void mt_subscribe_if_put_off(void) {
    if (was_put_off && atomic_exchange(&was_put_off, false))
        subscribe_once();
}

/* The driver calls this from cuInit. Anything but 1 would count as a failure. */
MT_EXPORT_AS("InitializeInjection", int initialise_injection(void)) {
    MT_KEEP_ERRNO;
    was_put_off = MT_ASK(will_be_dormant);
    if (!was_put_off)
        subscribe_once();
    return 1;
}

/* With the slot taken, torch.profiler would lose its GPU events without a word. */
static void give_way(void) {
    MT_KEEP_ERRNO;
    bool is_forked = subscribed_in && subscribed_in != getpid();
    if (!is_forked && mt_give_up_slot()) {
        mt_forget_driver_calls();
        set_state(MT_CUPTI_GAVE_WAY);
    }
}

#define GIVE_WAY_TO(function, parameters, arguments)                                                         \
    MT_EXPORT_AS(#function, int hook_##function parameters) {                                                \
        static mt_original original = {.name = #function};                                                   \
        __typeof__(hook_##function) *real = mt_find_original(&original, MT_CALLER);                          \
        if (!real)                                                                                           \
            return CUPTI_NOT_INITIALISED;                                                                    \
        give_way();                                                                                          \
        return real arguments;                                                                               \
    }

GIVE_WAY_TO(cuptiSubscribe, (mt_word subscriber, mt_word callback, mt_word user),
            (subscriber, callback, user))
GIVE_WAY_TO(cuptiSubscribe_v2, (mt_word subscriber, mt_word callback, mt_word user, mt_word options),
            (subscriber, callback, user, options))
/* Newer releases of torch.profiler begin to record without subscribing. */
GIVE_WAY_TO(cuptiActivityRegisterCallbacks, (mt_word requested, mt_word completed), (requested, completed))
GIVE_WAY_TO(cuptiFinalize, (void), ())

/* PyTorch's Cuspy and JAX's profiler open libcupti by themselves and look its functions up, which passes by
 * the hooks above. So the library's own table of symbols is made to lead here. */
typedef int subscription(mt_word subscriber, mt_word callback, mt_word user, mt_word options);
static subscription *_Atomic real_subscribe, *_Atomic real_subscribe_v2;

static int looked_up_subscribe(mt_word subscriber, mt_word callback, mt_word user, mt_word unused) {
    give_way();
    return real_subscribe(subscriber, callback, user, unused);
}

static int looked_up_subscribe_v2(mt_word subscriber, mt_word callback, mt_word user, mt_word options) {
    give_way();
    return real_subscribe_v2(subscriber, callback, user, options);
}

static void redirect_lookup(const char *library, const char *name, subscription *_Atomic *real,
                            subscription *stand_in) {
    void *function = mt_loaded_symbol(library, name);
    *real = (subscription *)function;
    if (function)
        mt_redirect_export(function, name, (const void *)stand_in);
}

static void stand_before_lookups(void) {
    mt_loaded_object cupti;
    if (!mt_object_at((uintptr_t)mt_function_in_cupti(), &cupti))
        return;
    redirect_lookup(cupti.name, "cuptiSubscribe", &real_subscribe, looked_up_subscribe);
    redirect_lookup(cupti.name, "cuptiSubscribe_v2", &real_subscribe_v2, looked_up_subscribe_v2);
}
