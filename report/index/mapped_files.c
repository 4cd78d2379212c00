#include "report/index/mapped_files.h"

enum { MOST_PARTS = 1 << 14 };

typedef struct {
    uint64_t offset, size;
    mt_label label;
} part;

/* The block's note. */
typedef struct {
    size_t count;
    part parts[]; /* by offset */
} contents;

static size_t first_ending_after(const contents *known, uint64_t offset) {
    size_t low = 0, high = known->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (known->parts[middle].offset + known->parts[middle].size <= offset)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void mt_label_part_of_file(mt_block *file, uint64_t offset, uint64_t size, mt_label label) {
    if (size == 0 || offset >= file->size || size > file->size - offset)
        return;
    contents *known = file->note ? file->note : (file->note = mt_allocate(1, sizeof *known));
    size_t place = first_ending_after(known, offset);
    if (place < known->count && known->parts[place].offset < offset + size) {
        if (!known->parts[place].label.is_final && known->parts[place].size == size)
            known->parts[place].label = label;
        return;
    }
    if (known->count == MOST_PARTS)
        return;
    known = file->note = realloc(known, sizeof *known + (known->count + 1) * sizeof *known->parts);
    if (!known)
        mt_out_of_memory();
    memmove(&known->parts[place + 1], &known->parts[place], (known->count++ - place) * sizeof *known->parts);
    known->parts[place] = (part){offset, size, label};
}

void mt_close_parts_of_file(const mt_block *file, mt_life whole, const mt_life_listener *listener) {
    const contents *known = file->note;
    for (size_t i = 0; known && i < known->count; i++) {
        mt_life life = whole;
        life.size = known->parts[i].size;
        life.label = known->parts[i].label;
        whole.size -= life.size;
        listener->on_life(listener->owner, &life);
    }
    if (whole.size > 0)
        listener->on_life(listener->owner, &whole);
}
