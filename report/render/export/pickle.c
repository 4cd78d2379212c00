#include "report/render/export/pickle.h"

enum {
    PROTO = 0x80,
    STOP = '.',
    MARK = '(',
    BININT1 = 'K',
    BININT = 'J',
    LONG1 = 0x8a,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    BINUNICODE = 'X',
    EMPTY_DICT = '}',
    SETITEMS = 'u',
    EMPTY_LIST = ']',
    APPEND = 'a',
    MEMOIZE = 0x94,
    BINGET = 'h',
    LONG_BINGET = 'j',
};

enum { PROTOCOL = 4, TEXT = 0 };

static void put_little_endian(mt_pickle *pickle, uint64_t value, int bytes) {
    for (; bytes > 0; bytes--, value >>= 8)
        putc_unlocked((int)(value & 0xff), pickle->out);
}

static void put(mt_pickle *pickle, int opcode, uint64_t argument, int bytes) {
    putc_unlocked(opcode, pickle->out);
    put_little_endian(pickle, argument, bytes);
}

mt_pickle mt_pickle_begin(FILE *out) {
    mt_pickle pickle = {.out = out};
    put(&pickle, PROTO, PROTOCOL, 1);
    return pickle;
}

void mt_pickle_end(mt_pickle *pickle) {
    put(pickle, STOP, 0, 0);
    mt_keys_free(&pickle->memo);
}

void mt_pickle_integer(mt_pickle *pickle, uint64_t value) {
    if (value <= UINT8_MAX) {
        put(pickle, BININT1, value, 1);
    } else if (value <= INT32_MAX) {
        put(pickle, BININT, value, 4);
    } else {
        int bytes = (64 - __builtin_clzll(value)) / 8 + 1; /* with room for the sign */
        put(pickle, LONG1, (uint64_t)bytes, 1);
        put_little_endian(pickle, value, bytes);
    }
}

void mt_pickle_boolean(mt_pickle *pickle, bool value) {
    put(pickle, value ? NEWTRUE : NEWFALSE, 0, 0);
}

void mt_pickle_text(mt_pickle *pickle, const char *text) {
    if (mt_pickle_recall(pickle, TEXT, (uintptr_t)text))
        return;
    put(pickle, BINUNICODE, strlen(text), 4);
    fputs(text, pickle->out);
    mt_pickle_remember(pickle, TEXT, (uintptr_t)text);
}

void mt_pickle_begin_dict(mt_pickle *pickle) {
    put(pickle, EMPTY_DICT, 0, 0);
    put(pickle, MARK, 0, 0);
}

void mt_pickle_end_dict(mt_pickle *pickle) {
    put(pickle, SETITEMS, 0, 0);
}

void mt_pickle_list(mt_pickle *pickle) {
    put(pickle, EMPTY_LIST, 0, 0);
}

void mt_pickle_append(mt_pickle *pickle) {
    put(pickle, APPEND, 0, 0);
}

bool mt_pickle_recall(mt_pickle *pickle, uint64_t kind, uint64_t id) {
    const uint64_t key[] = {kind, id};
    size_t slot = mt_find_key(&pickle->memo, key, sizeof key);
    if (slot != SIZE_MAX)
        put(pickle, slot <= UINT8_MAX ? BINGET : LONG_BINGET, slot, slot <= UINT8_MAX ? 1 : 4);
    return slot != SIZE_MAX;
}

/* MEMOIZE numbers its slots in order, as the index does. */
void mt_pickle_remember(mt_pickle *pickle, uint64_t kind, uint64_t id) {
    const uint64_t key[] = {kind, id};
    mt_key_number(&pickle->memo, key, sizeof key);
    put(pickle, MEMOIZE, 0, 0);
}
