/* The default stream's cache is far larger than the tensors ever needed, since its blocks did not fit later
 * requests. */
#include "report/findings/what_if/reserved.h"

#include "report/query/moments/breakdown.h"
#include "report/query/symbols/sites.h"

/* It grows if this many steps, and most of those in the second half of the run, each took a new segment. */
enum { FEWEST_STEPS = 4 };

enum { LARGEST_SPLIT_MIB = 256 };

static const mt_finding_kind idle_cache_that_grows = {"idle_cache", MT_RISING, .is_alarm = true};

typedef struct {
    int64_t bytes;
    const mt_context *context;
} line;

typedef struct {
    mt_site site;        /* that took most of the segments */
    uint64_t late_steps; /* that took any */
    int64_t split,
        splitter; /* the largest hole that a tensor keeps from being released, and that tensor's size */
    mt_site splitters_site;
} evidence;

static void find_split_block(const mt_peak_window *window, mt_state *state, evidence *found) {
    mt_segments segments;
    mt_lay_out_segments(window->query, state, true, &segments);
    MT_EACH(segment, segments) {
        if (segment->beside_hole == SIZE_MAX || segment->owner.pool || found->split)
            continue;
        const mt_placed_block *block = &segment->blocks.items[segment->beside_hole];
        found->split = segment->largest_hole;
        found->splitter = (int64_t)block->size;
        found->splitters_site = mt_site_of_allocation(window, mt_tensor_born(state, block->born));
    }
    mt_segments_free(&segments);
}

static evidence study_segments(const mt_peak_window *window, uint64_t position) {
    mt_state state = mt_state_at(window->query, position);
    MT_LIST(line) lines = {0};
    mt_keys stacks = {0}, steps = {0};
    MT_EACH_POINTER(segment, state.segments) {
        const mt_context *facts = window->trace->contexts[segment->context].facts;
        uint64_t step = mt_span_of(window->timeline, segment->born)->step,
                 key[] = {facts->python, facts->backward_caller};
        line *own = MT_ROW(lines, stacks, key);
        *own = (line){own->bytes + (step > 0 ? (int64_t)segment->size : 1), facts};
        if (step > window->timeline->steps / 2 && segment->size > (uint64_t)window->peak / 100)
            mt_key_number(&steps, &step, sizeof step);
    }
    MT_SORT(lines, mt_largest_first);
    evidence found = {.late_steps = steps.count};
    if (lines.count > 0)
        found.site = mt_site_of(window->trace->reader, lines.items[0].context);
    find_split_block(window, &state, &found);
    free(lines.items);
    mt_keys_free(&stacks);
    mt_keys_free(&steps);
    mt_state_free(&state);
    return found;
}

static const char *cause_of(const evidence *found, bool is_pending, bool is_split) {
    if (is_pending)
        return "blocks freed after record_stream wait for another stream to finish";
    return is_split
               ? mt_format(
                     "a tensor of %s from %s was cut from a large free block, whose other %s can then be "
                     "neither used whole nor released",
                     mt_size_words(found->splitter), mt_site_words(&found->splitters_site),
                     mt_size_words(found->split))
               : "blocks that were cached for some sizes did not fit later ones";
}

static void find_idle_cache(const mt_peak_window *window, mt_gpu *gpu) {
    const mt_moment *moment = gpu->has_fullest && gpu->ooms.count == 0 ? &gpu->fullest : NULL;
    int64_t cache = 0, pending = 0;
    for (size_t i = 0; moment && i < moment->cache_groups.count; i++) {
        const mt_cache_group *group = &moment->cache_groups.items[i];
        cache += group->origin.kind == MT_CACHE_OF_DEFAULT_STREAM ? group->bytes : 0;
        pending += group->pending;
    }
    int64_t excess = moment ? cache - (window->peak - moment->allocated) : 0;
    if (!moment || !mt_cache_matters(moment, excess))
        return;
    /* Tensors that grow or are wasted leave cache behind, as workspaces do, and their cure cures that. */
    bool has_cause = false;
    MT_EACH(other, gpu->findings)
        has_cause |= (mt_urgency_of(other) <= MT_WASTE || other->kind == &mt_cudnn_workspace_rule.kind) &&
                     other->advice[0].saves > window->peak / 4;
    evidence found = study_segments(window, moment->position);
    if (found.site.at.function == mt_intern(MT_BEFORE_ATTACH)) /* Earlier work may have needed it. */
        return;
    bool grows = found.late_steps >= FEWEST_STEPS && found.late_steps > window->timeline->steps / 3 &&
                 excess > window->peak && !has_cause;
    bool is_split = found.split > excess / 2;
    const char *text = mt_format(
        "PyTorch reserves %s more than the tensors ever need%s, because %s. The most was taken at %s.",
        mt_size_words(excess), grows ? ", and more at most steps" : "",
        cause_of(&found, pending > excess / 2, is_split), mt_site_words(&found.site));
    mt_finding *finding = mt_add_finding(window, gpu, &mt_idle_cache_rule, excess, NULL, text);
    finding->kind = grows ? &idle_cache_that_grows : finding->kind;
    finding->site = found.site;
    finding->is_minor = excess < window->peak / 3 * 2 || has_cause;
    if (pending > excess / 2) {
        mt_add_advice(finding,
                      mt_advice_in_words("wait_for_stream",
                                         "Keep the CPU from running ahead: wait for that stream, as with "
                                         "stream.synchronize(), before you ask for more."));
    } else if (gpu->ran.allocator && strcmp(gpu->ran.allocator, "native") == 0) {
        mt_advice advice =
            mt_advise_less_cache(window, moment, excess, "expandable_segments", "Set " MT_EXPANDABLE_SETTING);
        advice.setting = MT_EXPANDABLE_SETTING;
        mt_add_advice(finding, advice);
        if (is_split && found.split > LARGEST_SPLIT_MIB << 20)
            mt_add_advice(
                finding,
                mt_advice_in_words(
                    "max_split_size",
                    mt_format("Or set max_split_size_mb:%d there, so that large blocks are never cut.",
                              LARGEST_SPLIT_MIB)));
    }
}

const mt_rule mt_idle_cache_rule = {{"idle_cache", MT_WASTE, .is_alarm = false}, .on_gpu = find_idle_cache};
