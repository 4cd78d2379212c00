#include "interpose/runtime/ledger.h"

#include "base/map.h"
#include "base/scope.h"
#include "interpose/runtime/peaks.h"
#include "interpose/runtime/quick_path.h"
#include "interpose/runtime/recorder.h"

#include <pthread.h>
#include <search.h>

/* Physical memory has no address, so it is named from a range above every real one. */
#define FIRST_NAME (UINT64_C(1) << 56)
enum { NAME_STRIDE = 512 };

typedef struct {
    uint64_t name; /* in the trace; 0 while an import's size is still to come */
    uint64_t size, born;
    uint64_t owner; /* the context whose end frees it, if any */
    unsigned device, references, mappings;
    mt_memory_kind kind;
    mt_origin origin;
    bool is_adopted;
} allocation;

typedef struct {
    uint64_t inverted_key; /* since a handle may be 0, and a map's key may not */
    allocation *memory;
} slot;

typedef struct {
    uint64_t address, size, born;
    allocation *memory;
} mapping;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static mt_map by_address, by_handle;
static void *mappings; /* a tsearch tree */
static _Atomic uint64_t births, changes;
static struct { _Atomic uint64_t resident, managed, tensors; } totals[MT_MAX_DEVICES];

static void count(const allocation *memory, uint64_t change) {
    changes++;
    mt_disturbances++;
    if (memory->kind == MT_MEMORY_PINNED || memory->kind == MT_MEMORY_IMPORTED)
        return;
    __typeof__(*totals) *total = &totals[memory->device];
    *(memory->kind == MT_MEMORY_MANAGED ? &total->managed : &total->resident) += change;
    mt_note_total(MT_LEVEL_CUDA, memory->device, total->resident + total->managed);
    if (memory->origin.is_tensor) {
        total->tensors += change;
        mt_note_total(MT_LEVEL_TENSORS, memory->device, total->tensors);
    }
}

static void announce(allocation *memory, uint64_t name) {
    memory->name = name;
    count(memory, memory->size);
    mt_emit(&(mt_record){.type = MT_CUDA_ALLOC,
                         .alloc = {name, memory->size, memory->origin.context, memory->origin.shape,
                                   .kind = memory->kind, .owner = memory->origin.owner}});
}

static void announce_physical(allocation *memory) {
    announce(memory, FIRST_NAME + memory->born * NAME_STRIDE);
}

/* Memory lives until its last handle and its last mapping are both gone. */
static void free_if_unused(allocation *memory) {
    if (memory->references > 0 || memory->mappings > 0)
        return;
    if (memory->name) {
        count(memory, -memory->size);
        mt_emit(&(mt_record){.type = MT_CUDA_FREE, .free.address = memory->name});
    }
    free(memory);
}

static slot *slot_of(const mt_map *table, uint64_t key) {
    return mt_map_find(table, ~key, sizeof(slot));
}

static allocation *find(const mt_map *table, uint64_t key) {
    const slot *found = slot_of(table, key);
    return found ? found->memory : NULL;
}

static void forget(mt_map *table, slot *known) {
    known->memory->references = 0;
    free_if_unused(known->memory);
    mt_map_remove(table, known, sizeof *known);
}

static bool give_key(mt_map *table, allocation *memory, uint64_t key) {
    slot *taken = slot_of(table, key);
    if (taken)
        forget(table, taken);
    if ((taken = mt_map_enter_densely(table, ~key, sizeof *taken)))
        taken->memory = memory;
    memory->references = taken != NULL;
    return taken != NULL;
}

static mt_memory_kind kind_of(const mt_cuda_call *call) {
    static const mt_memory_kind kinds[] = {
        [MT_IN_DEVICE] = MT_MEMORY_DEVICE, [MT_IN_MANAGED] = MT_MEMORY_MANAGED,
        [MT_IN_HOST] = MT_MEMORY_PINNED,   [MT_IN_ARRAY] = MT_MEMORY_ARRAY,
        [MT_IN_POOL] = MT_MEMORY_POOLED,   [MT_IN_OTHER_PROCESS] = MT_MEMORY_IMPORTED,
    };
    return call->action == MT_CALL_CREATE && call->memory == MT_IN_DEVICE ? MT_MEMORY_PHYSICAL
                                                                          : kinds[call->memory];
}

/* NULL if it is not new: importing the same memory again only adds a reference. */
static allocation *add(mt_map *table, uint64_t key, const mt_cuda_call *call, mt_origin origin) {
    allocation *known = find(table, key);
    if (known && known->kind == MT_MEMORY_IMPORTED && call->memory == MT_IN_OTHER_PROCESS) {
        known->references++;
        return NULL;
    }
    allocation *added = malloc(sizeof *added);
    if (added) {
        /* Physical memory and pools belong to the device, and outlive a context. */
        bool is_owned = call->action == MT_CALL_ALLOCATE && call->memory != MT_IN_POOL && !call->handle;
        *added = (allocation){.size = call->size,
                              .born = ++births,
                              .owner = is_owned ? call->context : 0,
                              .device = call->device,
                              .kind = kind_of(call),
                              .origin = origin};
        if (give_key(table, added, key))
            return added;
    }
    free(added);
    mt_count_loss();
    return NULL;
}

static void release(mt_map *table, uint64_t key, uint64_t ticket) {
    slot *known = slot_of(table, key);
    if (known && known->memory->born <= ticket && --known->memory->references == 0)
        forget(table, known);
}

static int by_overlap(const void *a, const void *b) {
    const mapping *first = a, *second = b;
    return (first->address >= second->address + second->size) -
           (second->address >= first->address + first->size);
}

static mapping *any_mapping_in(uint64_t address, uint64_t size) {
    mapping **node = size ? tfind(&(mapping){.address = address, .size = size}, &mappings, by_overlap) : NULL;
    return node ? *node : NULL;
}

/* One call may unmap many ranges. */
static void unmap(uint64_t start, uint64_t end, uint64_t ticket) {
    for (mapping *found; start < end && (found = any_mapping_in(start, end - start));) {
        if (found->born > ticket) {
            unmap(start, found->address, ticket);
            start = found->address + found->size;
            continue;
        }
        tdelete(found, &mappings, by_overlap);
        mt_emit(&(mt_record){.type = MT_UNMAP, .unmap = {found->address}});
        found->memory->mappings--;
        free_if_unused(found->memory);
        free(found);
    }
}

static void map(const mt_cuda_call *call) {
    unmap(call->address, call->address + call->size, births);
    allocation *memory = find(&by_handle, call->handle);
    /* An unknown handle, such as a multicast object's, has no memory of its own. */
    if (!memory || call->size == 0)
        return;
    mapping *added = malloc(sizeof *added);
    if (added)
        *added = (mapping){call->address, call->size, ++births, memory};
    if (!added || !tsearch(added, &mappings, by_overlap)) {
        free(added);
        mt_count_loss();
        return;
    }
    memory->mappings++;
    if (!memory->name) {
        memory->size = call->size;
        announce_physical(memory);
    }
    mt_emit(&(mt_record){.type = MT_MAP, .map = {call->address, call->size, memory->name}});
}

static void retain(const mt_cuda_call *call) {
    const mapping *found = any_mapping_in(call->address, 1);
    if (found && found->memory->references > 0)
        found->memory->references++;
    else if (found && !give_key(&by_handle, found->memory, call->handle))
        mt_count_loss();
}

static void close_context(uint64_t context, uint64_t ticket) {
    MT_EACH_SLOT(slot, each, by_address)
        while (context && each->memory && each->memory->owner == context && each->memory->born <= ticket)
            forget(&by_address, each);
}

void mt_ledger_enter(const mt_cuda_call *call, uint64_t ticket, mt_origin origin) {
    allocation *added;
    MT_LOCK(&lock);
    switch (call->action) {
    case MT_CALL_ALLOCATE:
        added = add(&by_address, call->address, call, origin);
        if (added)
            announce(added, call->address);
        break;
    case MT_CALL_CREATE:
        added = add(&by_handle, call->handle, call, origin);
        if (added && added->kind != MT_MEMORY_IMPORTED)
            announce_physical(added);
        break;
    case MT_CALL_FREE:
        release(&by_address, call->address, ticket);
        break;
    case MT_CALL_RELEASE:
        release(&by_handle, call->handle, ticket);
        break;
    case MT_CALL_RETAIN:
        retain(call);
        break;
    case MT_CALL_MAP:
        map(call);
        break;
    case MT_CALL_UNMAP:
        unmap(call->address, call->address + call->size, ticket);
        break;
    case MT_CALL_CLOSE_CONTEXT:
        close_context(call->context, ticket);
        break;
    default:
        break;
    }
}

static mt_segment_state adopt(allocation *memory, uint32_t context) {
    if (memory->is_adopted)
        return MT_SEGMENT;
    if (context) {
        count(memory, -memory->size);
        mt_emit(&(mt_record){.type = MT_CUDA_FREE, .free.address = memory->name});
        memory->is_adopted = true;
        memory->origin = (mt_origin){.context = context};
        announce(memory, memory->name);
    }
    return MT_NOT_YET_SEGMENT;
}

static mt_segment_state adopt_mappings(uint64_t start, uint64_t end, uint32_t context) {
    mt_segment_state state = MT_NOT_IN_LEDGER;
    for (const mapping *found; start < end && (found = any_mapping_in(start, end - start));) {
        mt_segment_state below = adopt_mappings(start, found->address, context),
                         own = adopt(found->memory, context);
        if (context && own == MT_NOT_YET_SEGMENT) {
            mt_emit(&(mt_record){.type = MT_UNMAP, .unmap = {found->address}});
            mt_emit(&(mt_record){.type = MT_MAP, .map = {found->address, found->size, found->memory->name}});
        }
        state = below == MT_NOT_YET_SEGMENT || state == MT_NOT_YET_SEGMENT ? MT_NOT_YET_SEGMENT : own;
        start = found->address + found->size;
    }
    return state;
}

static bool can_hold(const allocation *memory, uint64_t address) {
    return memory && address - memory->name < memory->size && !memory->origin.is_tensor &&
           memory->kind != MT_MEMORY_PINNED && memory->kind != MT_MEMORY_ARRAY;
}

mt_segment_state mt_ledger_adopt(uint64_t address, uint64_t size, uint32_t context) {
    MT_LOCK(&lock);
    mt_segment_state state = adopt_mappings(address, address + size, context);
    if (state != MT_NOT_IN_LEDGER)
        return state;
    allocation *exact = find(&by_address, address);
    if (can_hold(exact, address))
        return adopt(exact, context);
    MT_EACH_SLOT(slot, each, by_address)
        if (can_hold(each->memory, address))
            return adopt(each->memory, context);
    return MT_NOT_IN_LEDGER;
}

static void forget_all(mt_map *table) {
    MT_EACH_SLOT(slot, each, *table)
        while (each->memory)
            forget(table, each);
}

void mt_ledger_clear(void) {
    MT_LOCK(&lock);
    unmap(0, FIRST_NAME, births);
    forget_all(&by_address);
    forget_all(&by_handle);
    changes++;
    mt_disturbances++;
}
MT_LISTEN(attach_prepares, mt_ledger_clear);

uint64_t mt_ledger_ticket(void) {
    return births;
}

uint64_t mt_ledger_resident(unsigned device) {
    return totals[device].resident;
}

uint64_t mt_ledger_tensors(unsigned device) {
    return totals[device].tensors;
}

uint64_t mt_ledger_changes(void) {
    return changes;
}

bool mt_ledger_emit_if(bool (*test)(const void *subject), const void *subject, mt_record *event) {
    MT_LOCK(&lock);
    bool passes = test(subject);
    if (passes)
        mt_emit(event);
    return passes;
}
