#include "tools/fit/vary.h"

#include "tools/sandbox/scratch.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>

/* After so many guesses the need is not smooth, and halving is surer. */
enum { MOST_GUESSES = 6, MOST_POINTS = 3 };

static bool take_number(const char **text, int64_t *number) {
    char *end;
    errno = 0;
    *number = strtoll(*text, &end, 10);
    bool is_whole = isdigit((unsigned char)**text) && errno == 0 && *number <= INT32_MAX;
    *text = end;
    return is_whole;
}

static const char *placeholder_of(const mt_variation *variation) {
    return mt_format("{%s}", variation->name);
}

mt_error mt_parse_variation(const char *text, char **command, mt_variation *variation) {
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
        length++;
    const char *rest = text + length + (text[length] == '=');
    *variation = (mt_variation){mt_format("%.*s", (int)length, text), .largest = MT_UNKNOWN};
    bool is_valid = length > 0 && text[length] == '=' && take_number(&rest, &variation->low) &&
                    mt_starts_with(rest, "..");
    rest += is_valid ? strlen("..") : 0;
    if (!is_valid || !take_number(&rest, &variation->high) || *rest)
        return mt_format("--vary needs a name and a range of whole numbers, such as batch=1..64, and not %s.",
                         mt_quoted(text));
    if (variation->low > variation->high)
        return mt_format("--vary needs the lower number first: %s=%" PRId64 "..%" PRId64 ".", variation->name,
                         variation->high, variation->low);
    for (char **word = command; *word; word++)
        if (strstr(*word, placeholder_of(variation)))
            return NULL;
    return mt_format(
        "the command has no %s. Put that where the number goes, as in: python train.py --size %s",
        placeholder_of(variation), placeholder_of(variation));
}

/* Free the list. */
static char **with_value(char **command, const char *placeholder, int64_t value) {
    MT_LIST(char *) words = {0};
    for (; *command; command++) {
        const char *word = *command;
        for (const char *at; (at = strstr(word, placeholder));)
            word = mt_format("%.*s%" PRId64 "%s", (int)(at - word), word, value, at + strlen(placeholder));
        *MT_APPEND(words) = (char *)word;
    }
    *MT_APPEND(words) = NULL;
    return words.items;
}

/* The values that may yet be the answer lie between these two, which are known to fit and not to. */
typedef struct {
    int64_t fits, fails;
    mt_error
        doubt; /* why `fails` had no verdict, as when it is more than the data or the model has; or NULL */
} bracket;

static double distance(const mt_varied_run *run, double capacity) {
    return fabs(log((double)run->needs / capacity));
}

/* Those whose need is nearest to the capacity. Returns how many. */
static size_t choose_points(const mt_variation *variation, double capacity, mt_varied_run *points) {
    size_t count = 0;
    MT_EACH(run, variation->runs) {
        if (run->is_lower_bound && (double)run->needs <= capacity)
            continue;
        size_t place = count < MOST_POINTS ? count++ : MOST_POINTS;
        for (; place > 0 && distance(run, capacity) < distance(&points[place - 1], capacity); place--)
            if (place < MOST_POINTS)
                points[place] = points[place - 1];
        if (place < MOST_POINTS)
            points[place] = *run;
    }
    return count;
}

/* By the line or parabola through the points. With one, the need is taken to be in proportion. */
static double need_at(const mt_varied_run *points, size_t count, int64_t value) {
    double need = 0;
    for (size_t i = 0; i < count; i++) {
        double term = (double)points[i].needs;
        for (size_t j = 0; j < count; j++)
            term *=
                i == j ? 1 : (double)(value - points[j].value) / (double)(points[i].value - points[j].value);
        need += term;
    }
    return count == 1 ? need * (double)value / (double)mt_higher(points[0].value, 1) : need;
}

static int64_t next_value(const mt_variation *variation, bracket known, int64_t capacity) {
    /* Holes in the cache may fail a value whose need is less than the capacity. */
    int64_t below = 0;
    MT_EACH(run, variation->runs)
        below =
            run->value == known.fails && !run->is_lower_bound && run->needs <= capacity ? run->needs : below;
    double limit = below ? (double)below * 0.96 : (double)capacity;
    mt_varied_run points[MOST_POINTS];
    size_t count = choose_points(variation, limit, points);
    int64_t low = known.fits + 1, high = known.fails - 1;
    if (known.doubt && count == 0) /* The least value shows whether the command works at all. */
        return low;
    if (count == 0 || variation->runs.count >= MOST_GUESSES ||
        (below && known.fits >= variation->low && need_at(points, count, low) > limit && high - low > 2))
        return low + (high - low) / 2;
    if (known.doubt && need_at(points, count, high) <= limit)
        return low + (high - low) / 2;
    while (low < high) {
        int64_t middle = high - (high - low) / 2;
        if (need_at(points, count, middle) <= limit)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static int by_value(const void *a, const void *b) {
    return mt_compare((uint64_t)((const mt_varied_run *)a)->value,
                      (uint64_t)((const mt_varied_run *)b)->value);
}

static void discard(mt_trial *trial) {
    if (trial)
        mt_close_trial(trial);
    free(trial);
}

static mt_error try_value(mt_dry_run dry_run, const char *folder, mt_variation *variation, int64_t value,
                          mt_trial *trial) {
    fprintf(stderr, "memtrace: trying %s=%" PRId64 "\n", variation->name, value);
    dry_run.command = with_value(dry_run.command, placeholder_of(variation), value);
    dry_run.keeps_stdout = false;
    mt_error error = mt_try_job(dry_run, folder, trial);
    free((void *)dry_run.command);
    const mt_verdict *verdict = &trial->verdict;
    if (error || verdict->fits == MT_UNKNOWN)
        return error;
    *MT_APPEND(variation->runs) =
        (mt_varied_run){value, verdict->needs, verdict->fits, verdict->is_lower_bound};
    fprintf(stderr, "memtrace: %s=%" PRId64 " needs %s, and %s.\n", variation->name, value,
            mt_size_words(verdict->needs),
            verdict->fits ? "fits"
            : verdict->needs <= verdict->card.capacity && !verdict->is_lower_bound
                ? "does not fit, for the holes in the allocator's cache"
                : "does not fit");
    return NULL;
}

mt_error mt_vary(const mt_dry_run *dry_run, const char *folder, mt_variation *variation, mt_trial **best) {
    bracket known = {variation->low - 1, variation->high + 1, NULL};
    const char *scratch = mt_format("%s/varying", folder), *best_folder = NULL;
    mt_error error = NULL;
    *best = NULL;
    for (int64_t value = variation->high; !error && known.fails - known.fits > 1;) {
        const char *own = mt_format("%s/%" PRId64, scratch, value);
        mt_trial *trial = mt_allocate(1, sizeof *trial);
        error = try_value(*dry_run, own, variation, value, trial);
        bool is_known = !error && trial->verdict.fits != MT_UNKNOWN, fits = is_known && trial->verdict.fits;
        bool is_best = is_known && (fits || known.fits < variation->low);
        if (!error && !fits)
            known.doubt = is_known ? NULL
                                   : mt_format("no verdict for %s=%" PRId64 ": %s", variation->name, value,
                                               trial->verdict.failure);
        *(fits ? &known.fits : &known.fails) = value;
        discard(is_best ? *best : trial);
        *best = is_best ? trial : *best;
        best_folder = is_best ? own : best_folder;
        value = known.fails - known.fits > 1
                    ? next_value(variation, known, (int64_t)dry_run->machine.capacity)
                    : 0;
    }
    if (!error && known.doubt)
        error = known.fits < variation->low ? known.doubt
                                            : mt_format("%s=%" PRId64 " fits, but there is %s",
                                                        variation->name, known.fits, known.doubt);
    if (*best) {
        mt_move_traces(best_folder, folder);
        (*best)->capped.run = (*best)->whole.run = folder;
        (*best)->verdict.variation = variation;
    }
    mt_remove_tree(scratch);
    variation->largest = known.fits >= variation->low ? known.fits : MT_UNKNOWN;
    MT_SORT(variation->runs, by_value);
    return error;
}
