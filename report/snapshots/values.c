#include "report/snapshots/values.h"

#include "trace/records.h"

/* Later texts are stored each time that they come, so that the map of them stays small. */
enum { MOST_SHARED_TEXTS = 1 << 18 };

/* Python leaves up to a thousand members of a list open at each level. */
enum { MOST_OPEN = 1 << 14 };

enum { MOST_DISTINCT = 1 << 22, MOST_ROWS = 1 << 28, PAIR_BITS = 24 };

/* The first texts. The keys are followed by those of the rounding intervals, and then by values. */
#define WORDS(X)                                                                                             \
    X(EMPTY, ""), X(SEGMENTS, "segments"), X(DEVICE_TRACES, "device_traces"), X(TOTAL_SIZE, "total_size"),   \
        X(SETTINGS, "allocator_settings"), X(ANNOTATIONS, "external_annotations"), X(DEVICE, "device"),      \
        X(ADDRESS, "address"), X(STREAM, "stream"), X(SEGMENT_POOL, "segment_pool_id"), X(POOL, "pool_id"),  \
        X(IS_EXPANDABLE, "is_expandable"), X(BLOCKS, "blocks"), X(FRAMES, "frames"), X(SIZE, "size"),        \
        X(REQUESTED_SIZE, "requested_size"), X(STATE, "state"), X(FILENAME, "filename"), X(NAME, "name"),    \
        X(LINE, "line"), X(ACTION, "action"), X(ADDR, "addr"), X(DEVICE_FREE, "device_free"),                \
        X(TIME, "time_us"), X(STAGE, "stage"), X(CONF, "PYTORCH_CUDA_ALLOC_CONF"),                           \
        X(MAX_SPLIT_SIZE, "max_split_size"), X(DIVISIONS, "roundup_power2_divisions")
#define VALUES(X)                                                                                            \
    X(ALLOC, "alloc"), X(FREE_REQUESTED, "free_requested"), X(FREE_COMPLETED, "free_completed"),             \
        X(SEGMENT_ALLOC, "segment_alloc"), X(SEGMENT_FREE, "segment_free"), X(SEGMENT_MAP, "segment_map"),   \
        X(SEGMENT_UNMAP, "segment_unmap"), X(OOM, "oom"), X(ALLOCATED, "active_allocated"),                  \
        X(INACTIVE, "inactive"), X(START, "START")
#define ID(id, text) id
#define TEXT(id, text) text

typedef enum {
    WORDS(ID),
    FIRST_INTERVAL,
    LAST_KEY = FIRST_INTERVAL + MT_ROUNDING_INTERVALS - 1,
    VALUES(ID)
} word;

struct mt_container {
    bool is_dictionary;
    uint64_t present; /* a bit for each key */
    mt_value fields[LAST_KEY + 1];

    uint8_t member_kind; /* an mt_value_kind */
    mt_members_run run;
    MT_LIST(uint32_t) frames;
};

static mt_value value_of(unsigned kind, uint64_t content) {
    return (mt_value){content, .kind = (uint8_t)kind};
}

mt_value mt_text_value(mt_values *values, const char *bytes, size_t size) {
    mt_snapshot *snapshot = values->snapshot;
    size_t known = snapshot->texts.count;
    size_t text = known < MOST_SHARED_TEXTS ? mt_key_number(&values->texts, bytes, size)
                                            : mt_find_key(&values->texts, bytes, size);
    values->looks_like_snapshot |= text < known && text >= SEGMENTS && text <= TOTAL_SIZE;
    if (text < known)
        return value_of(MT_VALUE_TEXT, text);
    if (known == MOST_ROWS)
        mt_refuse(values, MT_OVERSIZED_SNAPSHOT("texts"));
    *MT_ADD_ROW(&snapshot->tables, snapshot->texts) = snapshot->characters.count;
    char *copy = MT_ADD_ROWS(&snapshot->tables, snapshot->characters, size + 1);
    *(char *)mempcpy(copy, bytes, size) = '\0';
    return value_of(MT_VALUE_TEXT, known);
}

void mt_begin_values(mt_values *values, mt_snapshot *snapshot) {
    static const char *const keys[] = {WORDS(TEXT)}, *const others[] = {VALUES(TEXT)};
    *values = (mt_values){.snapshot = snapshot};
    for (size_t i = 0; i <= START; i++) {
        const char *text = i < FIRST_INTERVAL ? keys[i]
                           : i <= LAST_KEY    ? mt_format("%d", 1 << (i - FIRST_INTERVAL))
                                              : others[i - ALLOC];
        mt_text_value(values, text, strlen(text));
    }
    for (int stack = MT_NO_STACK; stack <= MT_EMPTY_STACK; stack++)
        *MT_ADD_ROW(&snapshot->tables, snapshot->stacks) = (mt_members_run){0};
    *MT_ADD_ROW(&snapshot->tables, snapshot->runs) = (mt_members_run){0};
}

void mt_values_free(mt_values *values) {
    MT_EACH_POINTER(container, values->containers) {
        free(container->frames.items);
        free(container);
    }
    free((void *)values->containers.items);
    free(values->spare_containers.items);
    mt_keys_free(&values->texts);
    mt_keys_free(&values->frames);
    mt_keys_free(&values->stacks);
    mt_keys_free(&values->owners);
}

mt_value mt_open_value(mt_values *values, bool is_dictionary) {
    if (values->spare_containers.count == 0) {
        if (values->containers.count == MOST_OPEN)
            mt_refuse(values, MT_NESTED_TOO_DEEPLY);
        *MT_APPEND(values->spare_containers) = (uint32_t)values->containers.count;
        *MT_APPEND(values->containers) = mt_allocate(1, sizeof(mt_container));
    }
    uint32_t number = values->spare_containers.items[--values->spare_containers.count];
    mt_container *container = values->containers.items[number];
    container->is_dictionary = is_dictionary;
    container->present = container->frames.count = container->run.count = 0;
    container->member_kind = MT_VALUE_UNSET;
    return (mt_value){number, .kind = MT_VALUE_OPEN, .depth = 1};
}

bool mt_is_open_dictionary(const mt_values *values, const mt_value *value) {
    return value->kind == MT_VALUE_OPEN && values->containers.items[value->content]->is_dictionary;
}

static void add_member(mt_values *values, mt_container *list, mt_value item) {
    /* A list of lists of entries is the devices' histories, and an idle device's is empty. */
    if (item.kind == MT_VALUE_EMPTY_LIST || item.kind == MT_VALUE_LIST + MT_OF_ENTRIES)
        item.kind = MT_VALUE_ROW + MT_OF_HISTORIES;
    bool is_row = item.kind >= MT_VALUE_ROW && item.kind < MT_VALUE_LIST;
    bool is_alike = list->member_kind == MT_VALUE_UNSET || list->member_kind == item.kind;
    list->member_kind = is_row && is_alike ? item.kind : MT_VALUE_OTHER;
    if (list->member_kind == MT_VALUE_OTHER)
        return;
    if (item.kind == MT_VALUE_ROW + MT_OF_FRAMES) {
        if (list->frames.count < MT_MAX_STACK_DEPTH)
            *MT_APPEND(list->frames) = (uint32_t)item.content;
        return;
    }
    mt_snapshot *snapshot = values->snapshot;
    __typeof__(*snapshot->members) *members = &snapshot->members[item.kind - MT_VALUE_ROW];
    if (list->run.count == 0)
        list->run.first = (uint32_t)members->count;
    if (list->run.first + list->run.count++ != members->count)
        list->member_kind = MT_VALUE_OTHER;
    if (members->count == MOST_ROWS)
        mt_refuse(values, MT_OVERSIZED_SNAPSHOT("entries"));
    *MT_ADD_ROW(&snapshot->tables, *members) = (uint32_t)item.content;
}

static uint8_t depth_around(mt_values *values, uint8_t depth, const mt_value *items, size_t count) {
    for (size_t i = 0; i < count; i++)
        depth = items[i].depth >= depth ? items[i].depth + 1 : depth;
    if (depth > MT_DEEPEST_NESTING)
        mt_refuse(values, MT_NESTED_TOO_DEEPLY);
    return depth;
}

void mt_add_items(mt_values *values, mt_value *open, bool are_pairs, const mt_value *items, size_t count) {
    if (open->kind != MT_VALUE_OPEN) { /* As when it was closed for a member that refers to it. */
        mt_refuse(values, MT_NOT_A_SNAPSHOT);
        return;
    }
    mt_container *container = values->containers.items[open->content];
    if (container->is_dictionary != are_pairs || (are_pairs && count % 2)) {
        mt_refuse(values, MT_DAMAGED_SNAPSHOT("its items do not suit their container"));
        return;
    }
    open->depth = depth_around(values, open->depth, items, count);
    for (size_t i = 0; i < count && !values->error; i += 1 + are_pairs) {
        if (!are_pairs) {
            add_member(values, container, items[i]);
        } else if (items[i].kind == MT_VALUE_TEXT && items[i].content <= LAST_KEY) {
            container->present |= UINT64_C(1) << items[i].content;
            container->fields[items[i].content] = items[i + 1];
        }
    }
}

mt_value mt_tuple_value(mt_values *values, const mt_value *items, size_t count) {
    mt_value tuple = {.kind = MT_VALUE_OTHER, .depth = depth_around(values, 1, items, count)};
    if (count == 2 && items[0].kind == MT_VALUE_NUMBER && items[1].kind == MT_VALUE_NUMBER &&
        (items[0].content | items[1].content) >> PAIR_BITS == 0) {
        tuple.kind = MT_VALUE_PAIR;
        tuple.content = items[0].content << PAIR_BITS | items[1].content;
    }
    return tuple;
}

static bool has(const mt_container *dictionary, word key) {
    return dictionary->present >> key & 1;
}

static bool has_kind(const mt_container *dictionary, word key, unsigned kind) {
    return has(dictionary, key) && dictionary->fields[key].kind == kind;
}

/* 0 if it is absent, or of another kind. */
static uint64_t field(const mt_container *dictionary, word key, unsigned kind) {
    return has_kind(dictionary, key, kind) ? dictionary->fields[key].content : 0;
}

static uint64_t number_below(mt_values *values, const mt_container *dictionary, word key, uint64_t bound) {
    if (has_kind(dictionary, key, MT_VALUE_NUMBER) && dictionary->fields[key].content < bound)
        return dictionary->fields[key].content;
    mt_refuse(values, mt_format(MT_DAMAGED_SNAPSHOT("a value of '%s' is missing or impossible"),
                                mt_snapshot_text(values->snapshot, key)));
    return 0;
}

static uint64_t address_in(mt_values *values, const mt_container *dictionary, word key) {
    return number_below(values, dictionary, key, UINT64_C(1) << 62);
}

static uint64_t time_in(const mt_container *dictionary) {
    uint64_t time = field(dictionary, TIME, MT_VALUE_NUMBER);
    return time >> 62 ? 0 : time;
}

static uint32_t stack_in(const mt_container *dictionary) {
    return has_kind(dictionary, FRAMES, MT_VALUE_EMPTY_LIST)
               ? MT_EMPTY_STACK
               : (uint32_t)field(dictionary, FRAMES, MT_VALUE_LIST + MT_OF_FRAMES);
}

static mt_members_run run_in(mt_values *values, const mt_container *dictionary, word key,
                             mt_member_kind kind) {
    if (has(dictionary, key) && !has_kind(dictionary, key, MT_VALUE_EMPTY_LIST) &&
        !has_kind(dictionary, key, MT_VALUE_LIST + kind))
        mt_refuse(values, mt_format("is not a PyTorch memory snapshot, or is damaged: its '%s' are not as "
                                    "PyTorch writes them. Make one with torch.cuda.memory._dump_snapshot().",
                                    mt_snapshot_text(values->snapshot, key)));
    return values->snapshot->runs.items[field(dictionary, key, MT_VALUE_LIST + kind)];
}

static uint32_t owner_in(mt_values *values, const mt_container *dictionary, word pool_key) {
    mt_snapshot *snapshot = values->snapshot;
    uint64_t pool = field(dictionary, pool_key, MT_VALUE_PAIR);
    mt_snapshot_owner owner = {field(dictionary, STREAM, MT_VALUE_NUMBER),
                               {pool >> PAIR_BITS, pool % (1 << PAIR_BITS)}};
    size_t number = mt_key_number(&values->owners, &owner, sizeof owner);
    if (number == snapshot->owners.count)
        *MT_ADD_ROW(&snapshot->tables, snapshot->owners) = owner;
    if (number == MOST_DISTINCT)
        mt_refuse(values, MT_OVERSIZED_SNAPSHOT("streams and pools"));
    return (uint32_t)number;
}

static mt_value close_frame(mt_values *values, const mt_container *of) {
    mt_snapshot *snapshot = values->snapshot;
    uint64_t line = field(of, LINE, MT_VALUE_NUMBER);
    mt_snapshot_frame frame = {(uint32_t)field(of, FILENAME, MT_VALUE_TEXT),
                               (uint32_t)field(of, NAME, MT_VALUE_TEXT), line <= INT32_MAX ? line : 0};
    size_t number = mt_key_number(&values->frames, &frame, sizeof frame);
    if (number == snapshot->frames.count)
        *MT_ADD_ROW(&snapshot->tables, snapshot->frames) = frame;
    if (number == MOST_DISTINCT)
        mt_refuse(values, MT_OVERSIZED_SNAPSHOT("distinct frames"));
    return value_of(MT_VALUE_ROW + MT_OF_FRAMES, number);
}

static mt_value close_entry(mt_values *values, const mt_container *of) {
    mt_snapshot *snapshot = values->snapshot;
    uint64_t name = field(of, ACTION, MT_VALUE_TEXT);
    mt_snapshot_action action =
        name >= ALLOC && name <= OOM ? (mt_snapshot_action)(MT_ACTION_ALLOC + name - ALLOC) : MT_ACTION_OTHER;
    mt_snapshot_entry entry = {.time = time_in(of), .stack = stack_in(of), .action = action};
    if (action == MT_ACTION_OOM) {
        entry.size = field(of, SIZE, MT_VALUE_NUMBER);
        if (has(of, DEVICE_FREE))
            entry.address = number_below(values, of, DEVICE_FREE, MT_MAX_SIZE) + 1;
    } else if (action != MT_ACTION_OTHER) {
        entry.size = number_below(values, of, SIZE, MT_MAX_SIZE / 4); /* It may be rounded up. */
        entry.address = address_in(values, of, ADDR);
    }
    if (action >= MT_ACTION_SEGMENT_ALLOC)
        entry.owner = owner_in(values, of, POOL);
    *MT_ADD_ROW(&snapshot->tables, snapshot->entries) = entry;
    return value_of(MT_VALUE_ROW + MT_OF_ENTRIES, snapshot->entries.count - 1);
}

static mt_value close_block(mt_values *values, const mt_container *of) {
    mt_snapshot *snapshot = values->snapshot;
    uint64_t state = field(of, STATE, MT_VALUE_TEXT);
    uint32_t stack = stack_in(of); /* A block has an empty list where nothing was recorded. */
    mt_snapshot_block block = {number_below(values, of, SIZE, MT_MAX_SIZE),
                               field(of, REQUESTED_SIZE, MT_VALUE_NUMBER) % MT_MAX_SIZE,
                               stack == MT_EMPTY_STACK ? MT_NO_STACK : stack, state == ALLOCATED,
                               state != ALLOCATED && state != INACTIVE};
    *MT_ADD_ROW(&snapshot->tables, snapshot->blocks) = block;
    return value_of(MT_VALUE_ROW + MT_OF_BLOCKS, snapshot->blocks.count - 1);
}

static mt_value close_segment(mt_values *values, const mt_container *of) {
    mt_snapshot *snapshot = values->snapshot;
    mt_snapshot_segment segment = {
        .address = address_in(values, of, ADDRESS),
        .size = number_below(values, of, TOTAL_SIZE, MT_MAX_SIZE),
        .blocks = run_in(values, of, BLOCKS, MT_OF_BLOCKS),
        .stack = stack_in(of),
        .owner = owner_in(values, of, SEGMENT_POOL),
        .is_expandable = field(of, IS_EXPANDABLE, MT_VALUE_NUMBER),
    };
    /* Pinned memory's segments have no device, and are in a list of their own. */
    segment.device = (uint8_t)mt_smaller(field(of, DEVICE, MT_VALUE_NUMBER), MT_HOST_DEVICE);
    *MT_ADD_ROW(&snapshot->tables, snapshot->segments) = segment;
    return value_of(MT_VALUE_ROW + MT_OF_SEGMENTS, snapshot->segments.count - 1);
}

static mt_value close_annotation(mt_values *values, const mt_container *of) {
    mt_snapshot *snapshot = values->snapshot;
    *MT_ADD_ROW(&snapshot->tables, snapshot->annotations) = (mt_snapshot_annotation){
        time_in(of), (uint32_t)field(of, NAME, MT_VALUE_TEXT), field(of, STAGE, MT_VALUE_TEXT) == START};
    return value_of(MT_VALUE_ROW + MT_OF_ANNOTATIONS, snapshot->annotations.count - 1);
}

static mt_value close_divisions(mt_values *values, const mt_container *of) {
    for (word interval = 0; interval < (word)MT_ROUNDING_INTERVALS; interval++)
        values->rules.divisions[interval] = field(of, FIRST_INTERVAL + interval, MT_VALUE_NUMBER) % (1 << 16);
    return value_of(MT_VALUE_DIVISIONS, 0);
}

static mt_value close_rules(mt_values *values, const mt_container *of) {
    values->rules.text = (uint32_t)field(of, CONF, MT_VALUE_TEXT);
    values->rules.max_split_size = field(of, MAX_SPLIT_SIZE, MT_VALUE_NUMBER);
    if (!has_kind(of, DIVISIONS, MT_VALUE_DIVISIONS))
        memset(values->rules.divisions, 0, sizeof values->rules.divisions);
    values->snapshot->rules = values->rules;
    return value_of(MT_VALUE_RULES, 0);
}

static mt_value close_snapshot(mt_values *values, const mt_container *of) {
    mt_snapshot *snapshot = values->snapshot;
    snapshot->all_segments = run_in(values, of, SEGMENTS, MT_OF_SEGMENTS);
    snapshot->histories = run_in(values, of, DEVICE_TRACES, MT_OF_HISTORIES);
    snapshot->all_annotations =
        snapshot->runs.items[field(of, ANNOTATIONS, MT_VALUE_LIST + MT_OF_ANNOTATIONS)];
    return value_of(MT_VALUE_SNAPSHOT, 0);
}

static mt_value close_dictionary(mt_values *values, const mt_container *of) {
    if (has(of, FILENAME) && has(of, NAME))
        return close_frame(values, of);
    if (has_kind(of, ACTION, MT_VALUE_TEXT) && (has(of, SIZE) || has(of, STREAM) || has(of, ADDR)))
        return close_entry(values, of);
    if (has(of, TOTAL_SIZE) && has(of, BLOCKS))
        return close_segment(values, of);
    if (has_kind(of, STATE, MT_VALUE_TEXT) && has(of, SIZE))
        return close_block(values, of);
    if (has(of, STAGE) && has(of, NAME))
        return close_annotation(values, of);
    if (has(of, FIRST_INTERVAL))
        return close_divisions(values, of);
    if (has(of, MAX_SPLIT_SIZE) || has(of, CONF))
        return close_rules(values, of);
    return has(of, SEGMENTS) ? close_snapshot(values, of) : value_of(MT_VALUE_OTHER, 0);
}

static mt_value close_stack(mt_values *values, const mt_container *of) {
    mt_snapshot *snapshot = values->snapshot;
    __typeof__(*snapshot->members) *frames = &snapshot->members[MT_OF_FRAMES];
    size_t count = of->frames.count, size = count * sizeof *of->frames.items;
    size_t number = MT_EMPTY_STACK + 1 + mt_key_number(&values->stacks, of->frames.items, size);
    if (number == snapshot->stacks.count) {
        *MT_ADD_ROW(&snapshot->tables, snapshot->stacks) =
            (mt_members_run){(uint32_t)frames->count, (uint32_t)count};
        memcpy(MT_ADD_ROWS(&snapshot->tables, *frames, count), of->frames.items, size);
    }
    if (number == MOST_DISTINCT || frames->count > MOST_ROWS)
        mt_refuse(values, MT_OVERSIZED_SNAPSHOT("distinct stacks"));
    return value_of(MT_VALUE_LIST + MT_OF_FRAMES, number);
}

static mt_value close_list(mt_values *values, const mt_container *of) {
    mt_snapshot *snapshot = values->snapshot;
    if (of->member_kind < MT_VALUE_ROW)
        return value_of(of->member_kind == MT_VALUE_UNSET ? MT_VALUE_EMPTY_LIST : MT_VALUE_OTHER, 0);
    if (of->member_kind == MT_VALUE_ROW + MT_OF_FRAMES)
        return close_stack(values, of);
    *MT_ADD_ROW(&snapshot->tables, snapshot->runs) = of->run;
    return value_of(of->member_kind + MT_MEMBER_KINDS, snapshot->runs.count - 1);
}

mt_value mt_close_value(mt_values *values, mt_value open) {
    const mt_container *container = values->containers.items[open.content];
    mt_value closed =
        container->is_dictionary ? close_dictionary(values, container) : close_list(values, container);
    *MT_APPEND(values->spare_containers) = (uint32_t)open.content;
    if (closed.content >= MOST_ROWS)
        mt_refuse(values, MT_OVERSIZED_SNAPSHOT("entries"));
    closed.depth = open.depth;
    return closed;
}

void mt_accept_root(mt_values *values, mt_value root) {
    mt_snapshot *snapshot = values->snapshot;
    if (root.kind == MT_VALUE_LIST + MT_OF_SEGMENTS) /* As torch.cuda.memory_snapshot() gives. */
        snapshot->all_segments = snapshot->runs.items[root.content];
    else if (root.kind != MT_VALUE_SNAPSHOT)
        mt_refuse(values, MT_NOT_A_SNAPSHOT);
}
