/* What the virtual GPU says of the values that it gave out, in the names of NVTX ranges. */
#include "report/query/blind_spots.h"

/* As in vgpu/python/memtrace_vgpu/guesses.py. A guess goes on with a line each for its answer and its two
 * frames. */
#define FOLLOWS_VALUES "vgpu:values"
#define GUESS "vgpu:guess\n"

static const char *take_until(const char **text, const char *ends) {
    size_t length = strcspn(*text, ends);
    const char *part = length ? mt_format("%.*s", (int)length, *text) : NULL;
    *text += length + ((*text)[length] != '\0');
    return part;
}

static mt_frame take_frame(const char **text) {
    const char *line = take_until(text, "\t"), *function = take_until(text, "\t");
    return (mt_frame){take_until(text, "\n"), function, line ? strtoull(line, NULL, 10) : 0};
}

void mt_find_guesses(const mt_reader *reader, mt_gpu *gpu) {
    for (uint64_t id = 1; id <= mt_definition_count(reader, MT_STRING) && gpu->is_virtual; id++) {
        const char *text = mt_string(reader, id);
        gpu->follows_values |= strcmp(text, FOLLOWS_VALUES) == 0;
        if (!mt_starts_with(text, GUESS))
            continue;
        text += strlen(GUESS);
        mt_guess *guess = MT_APPEND(gpu->guesses);
        const char *answer = take_until(&text, "\n");
        guess->answer = answer ? answer : "";
        guess->site.at = take_frame(&text);
        guess->site.user = take_frame(&text);
    }
}
