#include "tests/unit/scratch.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[] = "/tmp/memtrace-test-XXXXXX", path[64], other_path[64];

const char *scratch_path(void) {
    if (!path[0]) {
        cr_assert_not_null(mkdtemp(folder));
        snprintf(path, sizeof path, "%s/test.mtrace", folder);
        snprintf(other_path, sizeof other_path, "%s/other.mtrace", folder);
    }
    return path;
}

const char *other_scratch_path(void) {
    scratch_path();
    return other_path;
}

void remove_scratch(void) {
    unlink(path);
    unlink(other_path);
    rmdir(folder);
}

mt_reader *open_trace(const char *file) {
    mt_reader *reader;
    cr_assert_eq(mt_reader_open(file, &reader), MT_READ_OK);
    return reader;
}

void append(mt_writer *writer, mt_record record) {
    if (!mt_writer_append(writer, &record))
        cr_assert_fail("a record of type %d was not written", record.type);
}

uint64_t next_random(void) {
    static uint64_t state = 88172645463325252;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}
