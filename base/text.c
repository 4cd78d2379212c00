#include "base/text.h"

#include "base/hash.h"
#include "base/keys.h"
#include "base/scope.h"
#include "base/words.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>

const char *mt_intern(const char *text) {
    enum { SHARDS = 64 }; /* So that threads seldom wait for one another. A zeroed mutex is ready for use. */
    static struct {
        pthread_mutex_t lock;
        mt_keys keys;
        MT_LIST(char *) texts;
    } shards[SHARDS];
    if (!text)
        return NULL;
    size_t size = strlen(text);
    __typeof__(*shards) *shard = &shards[XXH3_64bits(text, size) % SHARDS];
    MT_LOCK(&shard->lock);
    size_t number = mt_key_number(&shard->keys, text, size);
    if (number == shard->texts.count)
        *MT_APPEND(shard->texts) = mt_checked(strdup(text));
    return shard->texts.items[number];
}

const char *mt_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    if (vasprintf(&text, format, arguments) < 0)
        mt_out_of_memory();
    va_end(arguments);
    const char *interned = mt_intern(text);
    free(text);
    return interned;
}

const char *mt_listed(const char *list, const char *item) {
    return mt_format("%s%s%s", list, *list ? ", " : "", item);
}

const char *mt_quoted(const char *word) {
    char quoted[PATH_MAX];
    return mt_intern(mt_shell_word(word, quoted, sizeof quoted));
}
