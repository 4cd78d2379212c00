#include "cupti/array_size.h"

#include <stdbool.h>

static uint64_t at_level(uint64_t extent, unsigned level) {
    return extent >> level ? extent >> level : 1;
}

uint64_t mt_array_size(const mt_array_3d_descriptor *array, unsigned element_bits, unsigned levels) {
    if (array->flags & (MT_ARRAY_SPARSE | MT_ARRAY_DEFERRED)) /* Its memory is allocated separately. */
        return 0;
    bool has_layers = array->flags & (MT_ARRAY_LAYERED | MT_ARRAY_CUBEMAP);
    uint64_t extents = array->width | array->height | (has_layers ? 0 : array->depth), elements = 0;
    for (unsigned level = 0; level == 0 || (level < levels && level < 64 && extents >> level); level++)
        elements += at_level(array->width, level) * at_level(array->height, level) *
                    at_level(array->depth, has_layers ? 0 : level);
    return elements * element_bits / 8;
}

unsigned mt_element_bits(unsigned format, unsigned channels) {
    static const struct {
        unsigned first, last, bits;
        bool is_per_channel;
    } formats[] = {
        {0x01, 0x01, 8, true},   {0x08, 0x08, 8, true},  {0xc0, 0xc2, 8, true},  {0xc6, 0xc8, 8, true},
        {0x02, 0x02, 16, true},  {0x09, 0x09, 16, true}, {0x10, 0x10, 16, true}, {0xc3, 0xc5, 16, true},
        {0xc9, 0xcb, 16, true},  {0x03, 0x03, 32, true}, {0x0a, 0x0a, 32, true}, {0x20, 0x20, 32, true},
        {0x50, 0x50, 32, false}, /* 10:10:10:2 */
        {0x91, 0x92, 4, false},  /* BC1 */
        {0x97, 0x98, 4, false},  /* BC4 */
        {0x93, 0x9e, 8, false},  /* the other block-compressed formats */
        {0xb0, 0xb0, 12, false}, /* NV12 */
    };
    for (size_t i = 0; i < sizeof formats / sizeof *formats; i++)
        if (format >= formats[i].first && format <= formats[i].last)
            return formats[i].bits * (formats[i].is_per_channel ? channels : 1);
    return 0;
}
