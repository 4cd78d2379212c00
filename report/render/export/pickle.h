/* The pieces of Python's pickle, protocol 4, with only the opcodes that PyTorch's viewer reads too.
 *
 * A pickle is a program for a stack machine with a memo, whose slots are numbered in the order in which
 * MEMOIZE fills them. Each function needs room for 16 bytes at `at`, and returns the end of what it wrote. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#define MT_PICKLE_START "\x80\x04"
#define MT_PICKLE_STOP "."
#define MT_PICKLE_TRUE "\x88"
#define MT_PICKLE_FALSE "\x89"
#define MT_PICKLE_MEMOIZE "\x94"

/* Between these two, push keys and values by turns. */
#define MT_PICKLE_BEGIN_DICT "}("
#define MT_PICKLE_END_DICT "u"

/* Push a list, and then append each value after pushing it. */
#define MT_PICKLE_LIST "]"
#define MT_PICKLE_APPEND "a"

static inline char *mt_pickle_operand(char *at, uint64_t value, int bytes) {
    value = htole64(value);
    memcpy(at, &value, sizeof value);
    return at + bytes;
}

static inline char *mt_pickle_integer(char *at, uint64_t value) {
    if (value <= INT32_MAX) {
        *at = value <= UINT8_MAX ? 'K' : 'J'; /* BININT1 or BININT */
        return mt_pickle_operand(at + 1, value, value <= UINT8_MAX ? 1 : 4);
    }
    int bytes = (64 - __builtin_clzll(value)) / 8 + 1; /* with room for the sign */
    at[0] = '\x8a';                                    /* LONG1 */
    at[1] = (char)bytes;
    at[2 + sizeof value] = 0;
    return mt_pickle_operand(at + 2, value, bytes);
}

/* That many bytes of UTF-8 must follow. */
static inline char *mt_pickle_begin_text(char *at, size_t size) {
    *at = 'X'; /* BINUNICODE */
    return mt_pickle_operand(at + 1, size, 4);
}

/* Pushes the value in a slot of the memo. */
static inline char *mt_pickle_recall(char *at, uint32_t slot) {
    *at = slot <= UINT8_MAX ? 'h' : 'j'; /* BINGET or LONG_BINGET */
    return mt_pickle_operand(at + 1, slot, slot <= UINT8_MAX ? 1 : 4);
}
