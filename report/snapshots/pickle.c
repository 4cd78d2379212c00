#include "report/snapshots/pickle.h"

#include "base/progress.h"
#include "base/words.h"
#include "report/snapshots/values.h"
#include "trace/records.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#define CUT_SHORT "is cut short, as by an unfinished dump or copy. Copy it again, or dump a new snapshot."

enum { BUFFER_SIZE = 1 << 20, BUFFERS_BETWEEN_SHEDS = 4, MOST_STACKED = 1 << 24, NEWEST_PROTOCOL = 5 };

/* A snapshot shows one of its own keys within this many bytes. */
enum { LONGEST_PREAMBLE = 16 << 20 };

/* The names are those of Python's pickletools. */
enum {
    MARK = '(',
    STOP = '.',
    POP = '0',
    POP_MARK = '1',
    FLOAT = 'F',
    INT = 'I',
    BININT = 'J',
    BININT1 = 'K',
    LONG = 'L',
    BININT2 = 'M',
    NONE = 'N',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    UNICODE = 'V',
    BINUNICODE = 'X',
    APPEND = 'a',
    DICT = 'd',
    EMPTY_DICT = '}',
    APPENDS = 'e',
    GET = 'g',
    BINGET = 'h',
    LONG_BINGET = 'j',
    LIST = 'l',
    EMPTY_LIST = ']',
    PUT = 'p',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    EMPTY_TUPLE = ')',
    SETITEMS = 'u',
    BINFLOAT = 'G',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2,
    TUPLE3,
    NEWTRUE,
    NEWFALSE,
    LONG1,
    LONG4,
    SHORT_BINUNICODE,
    BINUNICODE8,
    BINBYTES8,
    EMPTY_SET,
    ADDITEMS,
    FROZENSET,
    MEMOIZE = 0x94,
    FRAME,
    BYTEARRAY8,
};

/* GLOBAL, INST, OBJ, REDUCE, BUILD, PERSID, BINPERSID, NEWOBJ, EXT1 to EXT4, NEWOBJ_EX and STACK_GLOBAL. */
#define OPCODES_OF_OBJECTS "cioRbPQ\x81\x82\x83\x84\x92\x93"

typedef struct {
    int file;
    uint64_t size, offset; /* the second is that of the buffer's end */
    uint64_t refills;
    uint8_t *buffer;
    const uint8_t *at, *end;

    mt_values values;
    mt_value *stack;
    size_t height, room;
    size_t marks[MT_DEEPEST_NESTING + 1], mark_count; /* the first is 0, and is no mark */
    mt_tables tables;
    MT_TABLE(uint64_t) memo; /* see pack */
} machine;

bool mt_begins_like_pickle(const uint8_t head[2]) {
    return (head[0] == PROTO && head[1] >= 2 && head[1] <= NEWEST_PROTOCOL) ||
           (head[0] == MARK && (head[1] == DICT || head[1] == LIST)) ||
           ((head[0] == EMPTY_DICT || head[0] == EMPTY_LIST) && (head[1] == BINPUT || head[1] == MARK));
}

static void refuse(machine *m, mt_error error) {
    mt_refuse(&m->values, error);
}

/* So that a long file that is bound to be refused is not read to its end. */
static void judge_early(machine *m) {
    uint8_t last = STOP;
    if (m->refills == 1 && pread(m->file, &last, 1, (off_t)m->size - 1) == 1 && last != STOP)
        refuse(m, CUT_SHORT);
    if (m->offset > LONGEST_PREAMBLE && !m->values.looks_like_snapshot)
        refuse(m, MT_NOT_A_SNAPSHOT);
}

/* After a failure the bytes are zeros. */
__attribute__((noinline)) static void refill(machine *m, size_t wanted) {
    size_t kept = (size_t)(m->end - m->at);
    memmove(m->buffer, m->at, kept);
    judge_early(m);
    if (++m->refills % BUFFERS_BETWEEN_SHEDS == 0) {
        mt_shed(&m->values.snapshot->tables);
        mt_shed(&m->tables);
    }
    while (kept < wanted && !m->values.error) {
        ssize_t got = pread(m->file, m->buffer + kept, BUFFER_SIZE - kept, (off_t)m->offset);
        if (got <= 0) {
            refuse(m, got ? mt_format("cannot be read (%s). Check its disk.", strerror(errno)) : CUT_SHORT);
            break;
        }
        kept += (size_t)got;
        m->offset += (uint64_t)got;
        mt_advance_progress((uint64_t)got);
    }
    if (kept < wanted)
        memset(m->buffer, 0, kept = wanted);
    m->at = m->buffer;
    m->end = m->buffer + kept;
}

static inline const uint8_t *take(machine *m, size_t count) {
    if ((size_t)(m->end - m->at) < count)
        refill(m, count);
    m->at += count;
    return m->at - count;
}

static inline uint64_t take_number(machine *m, size_t width) {
    uint64_t number = 0;
    memcpy(&number, take(m, width), width);
    return number;
}

static void skip(machine *m, uint64_t count) {
    uint64_t buffered = mt_smaller(count, (uint64_t)(m->end - m->at));
    m->at += buffered;
    if (count - buffered > mt_less(m->size, m->offset))
        refuse(m, CUT_SHORT);
    else
        m->offset += count - buffered;
}

/* Keeps its beginning, terminated. */
static size_t take_line(machine *m, char line[MT_MAX_STRING]) {
    size_t length = 0;
    for (char next; (next = (char)*take(m, 1)) != '\n' && !m->values.error;)
        if (length < MT_MAX_STRING - 1)
            line[length++] = next;
    line[length] = '\0';
    return length;
}

static uint64_t take_decimal(machine *m) {
    char line[MT_MAX_STRING], *end;
    take_line(m, line);
    uint64_t number = strtoull(line, &end, 10);
    if (end == line)
        refuse(m, MT_DAMAGED_SNAPSHOT("a number has no digits"));
    return number;
}

static inline void push(machine *m, mt_value value) {
    if (m->height == m->room) {
        if (m->room >= MOST_STACKED) {
            refuse(m, MT_OVERSIZED_SNAPSHOT("values in one batch"));
            return;
        }
        m->stack = mt_checked(realloc(m->stack, (m->room *= 2) * sizeof *m->stack));
    }
    m->stack[m->height++] = value;
}

static inline void push_number(machine *m, uint64_t number) {
    push(m, (mt_value){number, .kind = MT_VALUE_NUMBER});
}

static void push_other(machine *m, uint64_t skipped) {
    skip(m, skipped);
    push(m, (mt_value){.kind = MT_VALUE_OTHER});
}

static void push_long(machine *m, uint64_t width) {
    size_t kept = mt_smaller(width, sizeof(uint64_t));
    uint64_t number = take_number(m, kept);
    if (kept > 0 && kept < sizeof number && number >> (8 * kept - 1))
        number |= UINT64_MAX << 8 * kept;
    bool fits = width == kept || (*take(m, 1) == 0 && width == kept + 1);
    if (fits)
        push_number(m, number);
    else
        push_other(m, width - kept - 1);
}

static void push_text(machine *m, uint64_t size) {
    size_t kept = mt_smaller(size, MT_MAX_STRING);
    push(m, mt_text_value(&m->values, (const char *)take(m, kept), kept));
    skip(m, size - kept);
}

/* Protocol 0 writes Latin-1, with \uXXXX and \UXXXXXXXX for the rest. */
static void push_escaped_text(machine *m) {
    char line[MT_MAX_STRING], text[2 * MT_MAX_STRING], *out = text;
    for (size_t length = take_line(m, line), i = 0; i < length; i++) {
        uint32_t point = (uint8_t)line[i];
        size_t width = point != '\\' ? 0 : line[i + 1] == 'u' ? 4 : line[i + 1] == 'U' ? 8 : 0;
        if (width && i + 1 + width < length) {
            char digits[9] = "";
            point = (uint32_t)(strtoul(memcpy(digits, line + i + 2, width), NULL, 16) % 0x110000);
            i += 1 + width;
        }
        out = mt_put_utf8(out, point);
    }
    push(m, mt_text_value(&m->values, text, mt_smaller((uint64_t)(out - text), MT_MAX_STRING)));
}

/* The memo has a row for nearly every value in the file, so each is one word. An open value's content is its
 * place on the stack. */
static uint64_t pack(mt_value value) {
    return value.content << 16 | (uint64_t)value.depth << 8 | value.kind;
}

static inline void close_at(machine *m, size_t place) {
    mt_value *value = &m->stack[place];
    if (value->kind != MT_VALUE_OPEN)
        return;
    uint32_t memo = value->memo;
    *value = mt_close_value(&m->values, *value);
    if (memo)
        m->memo.items[memo - 1] = pack(*value);
}

static void close_from(machine *m, size_t first) {
    for (size_t place = first; place < m->height; place++)
        close_at(m, place);
}

/* Whether the stack has that many values above its latest mark. */
static bool has_values(machine *m, size_t count) {
    if (m->height - m->marks[m->mark_count] < count)
        refuse(m, MT_DAMAGED_SNAPSHOT("an opcode lacks its values"));
    return !m->values.error;
}

/* Python numbers the memo in order, from 0 or 1, and puts no number in it. */
static void put(machine *m, uint64_t index) {
    mt_tables *tables = &m->tables;
    if (!has_values(m, 1))
        return;
    mt_value *top = &m->stack[m->height - 1];
    if (index == 1 && m->memo.count == 0)
        *MT_ADD_ROW(tables, m->memo) = 0;
    if (index != m->memo.count || index >= UINT32_MAX || top->memo || top->content >> 48) {
        refuse(m, MT_DAMAGED_SNAPSHOT("its memo is out of order"));
        return;
    }
    mt_value kept = *top;
    if (top->kind == MT_VALUE_OPEN) {
        top->memo = (uint32_t)index + 1;
        kept.content = m->height - 1;
    }
    *MT_ADD_ROW(tables, m->memo) = pack(kept);
}

/* With no cycles, a value is whole by the time that it is named again. */
static inline void get(machine *m, uint64_t index) {
    if (index >= m->memo.count || !m->memo.items[index]) {
        refuse(m, MT_DAMAGED_SNAPSHOT("it refers to a value that it does not have"));
        return;
    }
    if ((uint8_t)m->memo.items[index] == MT_VALUE_OPEN)
        close_at(m, m->memo.items[index] >> 16);
    uint64_t packed = m->memo.items[index];
    push(m, (mt_value){packed >> 16, .kind = (uint8_t)packed, .depth = (uint8_t)(packed >> 8)});
}

static void push_mark(machine *m) {
    if (m->mark_count == MT_DEEPEST_NESTING)
        refuse(m, MT_NESTED_TOO_DEEPLY);
    else
        m->marks[++m->mark_count] = m->height;
}

/* Returns how many values were above it. */
static size_t pop_mark(machine *m) {
    if (m->mark_count > 0)
        return m->height - m->marks[m->mark_count--];
    refuse(m, MT_DAMAGED_SNAPSHOT("an opcode lacks its mark"));
    return 0;
}

/* They stay good until the next push. NULL on an error. */
static const mt_value *pop(machine *m, size_t count) {
    if (!has_values(m, count))
        return NULL;
    close_from(m, m->height - count);
    return &m->stack[m->height -= count];
}

static void add_items(machine *m, size_t count, bool are_pairs) {
    const mt_value *items = has_values(m, count + 1) ? pop(m, count) : NULL;
    if (items)
        mt_add_items(&m->values, &m->stack[m->height - 1], are_pairs, items, count);
}

static void push_tuple(machine *m, size_t count) {
    const mt_value *items = pop(m, count);
    if (items)
        push(m, mt_tuple_value(&m->values, items, count));
}

/* A dictionary cannot be a key, so one that lies just under another is whole. */
static void push_container(machine *m, bool is_dictionary) {
    if (is_dictionary && m->height > m->marks[m->mark_count] &&
        mt_is_open_dictionary(&m->values, &m->stack[m->height - 1]))
        close_at(m, m->height - 1);
    push(m, mt_open_value(&m->values, is_dictionary));
}

static void push_filled_container(machine *m, bool is_dictionary) {
    size_t count = pop_mark(m);
    const mt_value *items = pop(m, count);
    mt_value container = mt_open_value(&m->values, is_dictionary);
    if (items)
        mt_add_items(&m->values, &container, is_dictionary, items, count);
    push(m, container);
}

static void refuse_opcode(machine *m, uint8_t opcode) {
    if (opcode && strchr(OPCODES_OF_OBJECTS, opcode))
        refuse(m,
               "is a pickle of Python objects, as a model checkpoint is, and not a PyTorch memory snapshot, "
               "which is plain data. None of it was run. Make a snapshot with "
               "torch.cuda.memory._dump_snapshot().");
    else
        refuse(m, mt_format(MT_DAMAGED_SNAPSHOT("byte %" PRIu64 " is no opcode of a snapshot"),
                            m->offset - (uint64_t)(m->end - m->at) - 1));
}

static inline void step(machine *m, uint8_t opcode) {
    switch (opcode) {
    case BINGET:
        get(m, take_number(m, 1));
        break;
    case LONG_BINGET:
        get(m, take_number(m, 4));
        break;
    case GET:
        get(m, take_decimal(m));
        break;
    case MEMOIZE:
        put(m, m->memo.count);
        break;
    case BINPUT:
        put(m, take_number(m, 1));
        break;
    case LONG_BINPUT:
        put(m, take_number(m, 4));
        break;
    case PUT:
        put(m, take_decimal(m));
        break;
    case BININT1:
        push_number(m, take_number(m, 1));
        break;
    case BININT2:
        push_number(m, take_number(m, 2));
        break;
    case BININT:
        push_number(m, (uint64_t)(int32_t)take_number(m, 4));
        break;
    case LONG1:
        push_long(m, take_number(m, 1));
        break;
    case LONG4:
        push_long(m, take_number(m, 4));
        break;
    case INT:
    case LONG:
        push_number(m, take_decimal(m));
        break;
    case NEWTRUE:
    case NEWFALSE:
        push_number(m, opcode == NEWTRUE);
        break;
    case SHORT_BINUNICODE:
    case SHORT_BINSTRING:
        push_text(m, take_number(m, 1));
        break;
    case BINUNICODE:
    case BINSTRING:
        push_text(m, take_number(m, 4));
        break;
    case BINUNICODE8:
        push_text(m, take_number(m, 8));
        break;
    case UNICODE:
        push_escaped_text(m);
        break;
    case NONE:
    case EMPTY_SET:
        push_other(m, 0);
        break;
    case FLOAT:
        take_line(m, (char[MT_MAX_STRING]){0});
        push_other(m, 0);
        break;
    case BINFLOAT:
        push_other(m, sizeof(double));
        break;
    case SHORT_BINBYTES:
        push_other(m, take_number(m, 1));
        break;
    case BINBYTES:
        push_other(m, take_number(m, 4));
        break;
    case BINBYTES8:
    case BYTEARRAY8:
        push_other(m, take_number(m, 8));
        break;
    case MARK:
        push_mark(m);
        break;
    case EMPTY_DICT:
    case EMPTY_LIST:
        push_container(m, opcode == EMPTY_DICT);
        break;
    case DICT:
    case LIST:
        push_filled_container(m, opcode == DICT);
        break;
    case APPEND:
        add_items(m, 1, false);
        break;
    case SETITEM:
        add_items(m, 2, true);
        break;
    case APPENDS:
    case SETITEMS:
        add_items(m, pop_mark(m), opcode == SETITEMS);
        break;
    case EMPTY_TUPLE:
        push_tuple(m, 0);
        break;
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        push_tuple(m, opcode - TUPLE1 + 1U);
        break;
    case TUPLE:
    case FROZENSET:
        push_tuple(m, pop_mark(m));
        break;
    case POP:
        pop(m, 1);
        break;
    case POP_MARK:
    case ADDITEMS:
        pop(m, pop_mark(m));
        break;
    case PROTO:
        take(m, 1);
        break;
    case FRAME:
        take(m, 8);
        break;
    default:
        refuse_opcode(m, opcode);
    }
}

mt_error mt_read_pickle(int file, uint64_t size, mt_snapshot *snapshot) {
    enum { FIRST_ROOM = 1 << 12 };
    machine m = {file, size, .buffer = mt_checked(malloc(BUFFER_SIZE)),
                 .stack = mt_allocate(FIRST_ROOM, sizeof(mt_value)), .room = FIRST_ROOM};
    m.at = m.end = m.buffer;
    mt_begin_values(&m.values, snapshot);
    for (uint8_t opcode; (opcode = *take(&m, 1)) != STOP && !m.values.error;)
        step(&m, opcode);
    if (m.height != 1 || m.mark_count > 0)
        refuse(&m, MT_DAMAGED_SNAPSHOT("it stops before it is whole"));
    const mt_value *root = pop(&m, 1);
    if (root)
        mt_accept_root(&m.values, *root);
    mt_values_free(&m.values);
    mt_tables_free(&m.tables);
    free(m.stack);
    free(m.buffer);
    return m.values.error;
}
