/* Finds what a mistyped word was meant to be. */
#pragma once

#include <stddef.h>

/* Start it with only what was typed. */
typedef struct {
    const char *typed;
    const char *meant; /* the nearest so far; NULL if none is near */
    size_t distance;
} mt_nearest_word;

void mt_consider_spelling(mt_nearest_word *nearest, const char *candidate);
