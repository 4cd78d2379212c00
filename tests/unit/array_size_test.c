#include "cupti/array_size.h"

#include <criterion/criterion.h>

Test(array_size, a_missing_dimension_counts_as_one) {
    cr_assert_eq(mt_array_size(&(mt_array_3d_descriptor){.width = 100}, 32, 1), 400);
}

Test(array_size, mipmap_levels_halve_down_to_one_element_and_leave_layers_alone) {
    cr_assert_eq(mt_array_size(&(mt_array_3d_descriptor){4, 2, .depth = 4}, 8, 99), 32 + 4 + 1);
    cr_assert_eq(mt_array_size(&(mt_array_3d_descriptor){4, 4, 6, .flags = MT_ARRAY_CUBEMAP}, 8, 99),
                 6 * (16 + 4 + 1));
}

Test(array_size, a_sparse_array_holds_nothing_itself) {
    cr_assert_eq(mt_array_size(&(mt_array_3d_descriptor){4, 4, .flags = MT_ARRAY_SPARSE}, 8, 1), 0);
}

Test(array_size, a_compressed_block_of_sixteen_texels_takes_eight_or_sixteen_bytes) {
    enum { BC1 = 0x91, BC4 = 0x97, BC7 = 0x9d };
    cr_assert_eq(16 * mt_element_bits(BC1, 4), 64);
    cr_assert_eq(16 * mt_element_bits(BC4, 1), 64);
    cr_assert_eq(16 * mt_element_bits(BC7, 4), 128);
}
