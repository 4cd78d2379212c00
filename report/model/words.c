#include "report/model/words.h"

#include "base/text.h"
#include "base/words.h"

#include <inttypes.h>

int mt_bits_of(const char *dtype) {
    if (dtype && strcmp(dtype, "bool") == 0)
        return 8;
    return dtype ? (int)(strtoul(dtype + strcspn(dtype, "0123456789"), NULL, 10) % 256) : 0;
}

const char *mt_size_words(int64_t bytes) {
    return mt_intern(mt_size(mt_magnitude(bytes)).text);
}

const char *mt_count_words(int64_t count) {
    if (count < 1000)
        return mt_format("%" PRId64, count);
    if (count < 1000000)
        return mt_format("%" PRId64 ",%03" PRId64, count / 1000, count % 1000);
    bool is_billions = count >= 999500000;
    double scaled = (double)count / (is_billions ? 1e9 : 1e6);
    return mt_format("%.*f %s", scaled < 10 ? 2 : scaled < 100 ? 1 : 0, scaled, is_billions ? "B" : "M");
}

const char *mt_when_words(uint64_t step, mt_phase phase) {
    return phase == MT_PHASE_SETUP ? "setup" : mt_format("step %" PRIu64 ", %s", step, mt_phase_names[phase]);
}

const char *mt_shape_words(const mt_tensor_kind *kind) {
    if (kind->dimensions == MT_UNKNOWN)
        return "of unknown shape";
    const char *sizes = "";
    for (int i = 0; i < kind->dimensions; i++)
        sizes = mt_listed(sizes, mt_format("%" PRIu64, kind->size[i]));
    return mt_format("%s [%s]", kind->dtype ? kind->dtype : "unknown", sizes);
}
