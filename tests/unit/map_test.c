#include "base/map.h"
#include "tests/unit/scratch.h"

#include <criterion/criterion.h>

enum { KEYS = 100000, ROUNDS = 600000 };

typedef struct {
    uint64_t key, value;
} entry;

Test(map, agrees_with_an_array) {
    static uint64_t expected[KEYS];
    mt_map map = {0};
    size_t count = 0, wrong = 0;
    for (uint64_t round = 1; round <= ROUNDS; round++) {
        uint64_t index = next_random() % KEYS, key = index * 512 + 1;
        entry *found = mt_map_find(&map, key, sizeof *found);
        wrong += (found ? found->value : 0) != expected[index];
        if (found) {
            mt_map_remove(&map, found, sizeof *found);
            expected[index] = 0;
            count--;
        } else {
            found = mt_map_enter(&map, key, sizeof *found);
            wrong += found->value != 0;
            found->value = expected[index] = round;
            count++;
        }
    }
    cr_assert_eq(wrong, 0);
    cr_assert_eq(map.count, count);
    free(map.slots);
}
