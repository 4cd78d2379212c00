/* NVTX's ranges. NVTX is compiled into each library that uses it, and each copy asks us for its functions.
 * The numbers and layouts are those of nvToolsExt.h and nvtxTypes.h. */
#include "base/hash.h"
#include "base/scope.h"
#include "base/words.h"
#include "interpose/arch/abi.h"
#include "interpose/runtime/ranges.h"
#include "interpose/runtime/recorder.h"

#include <string.h>
#include <wchar.h>

enum { CALLBACKS_TABLE = 1, MODULE_CORE = 1, MODULE_CORE2 = 5 };
enum { MESSAGE_ASCII = 1, MESSAGE_WIDE, MESSAGE_REGISTERED };
enum { LONGEST_WIDE_NAME = 1024 };

/* What a push or a pop returns when there is no tool, so that the job sees no difference. */
enum { NO_PUSH_POP_TRACKING = -2 };

typedef struct {
    uint16_t version, size;
    uint32_t category, colour_type, colour, payload_type, reserved;
    uint64_t payload;
    int32_t message_type;
    const void *message;
} attributes;

typedef struct {
    size_t size;
    int (*functions_of)(int module, void ****slots, unsigned *count);
} callbacks_table;

/* Each domain has its own stack, which is an odd track; a started range has an even track to itself.
 * A domain's handle is its track, and the default domain's is 0. */
enum { DEFAULT_TRACK = 1, IGNORED_DOMAIN = 2 };
static _Atomic uint64_t started_ranges;

static const char *to_utf8(const wchar_t *wide, char text[LONGEST_WIDE_NAME]) {
    char *out = text;
    for (; wide && *wide && out < text + LONGEST_WIDE_NAME - 4; wide++)
        out = mt_put_utf8(out, (uint32_t)*wide & 0x1fffff);
    *out = '\0';
    return text;
}

#define NARROWED(wide) to_utf8(wide, (char[LONGEST_WIDE_NAME]){0})

static const char *message_of(const attributes *event, char text[LONGEST_WIDE_NAME]) {
    if (!event || event->size < sizeof *event || event->message_type < MESSAGE_ASCII ||
        event->message_type > MESSAGE_REGISTERED)
        return NULL;
    return event->message_type == MESSAGE_WIDE ? to_utf8(event->message, text) : event->message;
}

/* NVIDIA's libraries put a range around each of their own calls. Those are not the user's, and are
 * ignored. */
static uint64_t create_domain(const char *name) {
    static const char *const libraries[] = {"NCCL",     "cuBLAS",   "cuDNN",   "CCCL", "cuFFT",
                                            "cuSPARSE", "cuSOLVER", "NVSHMEM", "TSL"};
    for (size_t i = 0; name && i < sizeof libraries / sizeof *libraries; i++)
        if (strncasecmp(name, libraries[i], strlen(libraries[i])) == 0)
            return IGNORED_DOMAIN;
    return name ? XXH32(name, strlen(name), 0) | 1 : DEFAULT_TRACK;
}

static uint64_t create_domain_wide(const wchar_t *name) {
    return create_domain(NARROWED(name));
}

/* The copy is never freed, since NVTX has no call to unregister a string. */
static const char *register_string(uint64_t domain, const char *text) {
    MT_KEEP_ERRNO;
    return domain == IGNORED_DOMAIN || !text ? "" : strdup(text);
}

static const char *register_wide_string(uint64_t domain, const wchar_t *text) {
    return register_string(domain, NARROWED(text));
}

static int move_stack(mt_record_type type, uint64_t domain, const char *name) {
    if (domain != IGNORED_DOMAIN)
        mt_record_range(type, name, mt_thread_number(), domain ? domain : DEFAULT_TRACK);
    return NO_PUSH_POP_TRACKING;
}

static int push_in_domain(uint64_t domain, const attributes *event) {
    char text[LONGEST_WIDE_NAME];
    return move_stack(MT_RANGE_BEGIN, domain, message_of(event, text));
}

static int push_event(const attributes *event) {
    return push_in_domain(0, event);
}

static int push(const char *name) {
    return move_stack(MT_RANGE_BEGIN, 0, name);
}

static int push_wide(const wchar_t *name) {
    return push(NARROWED(name));
}

static int pop_in_domain(uint64_t domain) {
    return move_stack(MT_RANGE_END, domain, NULL);
}

static int pop(void) {
    return pop_in_domain(0);
}

static uint64_t start(const char *name) {
    uint64_t track = 2 * ++started_ranges;
    mt_record_range(MT_RANGE_BEGIN, name, 0, track);
    return track;
}

static uint64_t start_wide(const wchar_t *name) {
    return start(NARROWED(name));
}

static uint64_t start_in_domain(uint64_t domain, const attributes *event) {
    char text[LONGEST_WIDE_NAME];
    return domain == IGNORED_DOMAIN ? 0 : start(message_of(event, text));
}

static uint64_t start_event(const attributes *event) {
    return start_in_domain(0, event);
}

static void end(uint64_t track) {
    if (track)
        mt_record_range(MT_RANGE_END, NULL, 0, track);
}

static void end_in_domain(uint64_t domain, uint64_t track) {
    (void)domain;
    end(track);
}

MT_EXPORT_AS("InitializeInjectionNvtx2",
             int initialise_nvtx(const callbacks_table *(*export_table)(uint32_t id))) {
    static const struct {
        int module;
        unsigned id;
        void *function;
    } ours[] = {
        {MODULE_CORE, 4, start_event},       {MODULE_CORE, 5, start},
        {MODULE_CORE, 6, start_wide},        {MODULE_CORE, 7, end},
        {MODULE_CORE, 8, push_event},        {MODULE_CORE, 9, push},
        {MODULE_CORE, 10, push_wide},        {MODULE_CORE, 11, pop},
        {MODULE_CORE2, 2, start_in_domain},  {MODULE_CORE2, 3, end_in_domain},
        {MODULE_CORE2, 4, push_in_domain},   {MODULE_CORE2, 5, pop_in_domain},
        {MODULE_CORE2, 10, register_string}, {MODULE_CORE2, 11, register_wide_string},
        {MODULE_CORE2, 12, create_domain},   {MODULE_CORE2, 13, create_domain_wide},
    };
    const callbacks_table *table = export_table(CALLBACKS_TABLE);
    if (!table || table->size < sizeof *table)
        return 0;
    for (size_t i = 0; i < sizeof ours / sizeof *ours; i++) {
        void ***slots;
        unsigned count;
        if (table->functions_of(ours[i].module, &slots, &count) && ours[i].id < count && slots[ours[i].id])
            *slots[ours[i].id] = ours[i].function;
    }
    return 1;
}
