/* What is wrong with the job, gravest first. Where ranks share a trouble, the worst speaks for them. */
#include "report/render/live/frame.h"

#include "base/words.h"
#include "report/render/terminal.h"

#include <stdarg.h>

enum { LONGEST_ALARM = 1024, MOST_LINES = 3, MOST_OF_A_KIND = 3, LONGEST_NAME = 60 };

typedef struct {
    char text[LONGEST_ALARM];
} alarm;

typedef MT_LIST(alarm) alarms;

/* To the last alarm. */
__attribute__((format(printf, 2, 3))) static void add(alarms *all, const char *format, ...) {
    char *text = MT_LAST(*all)->text;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), LONGEST_ALARM - strlen(text), format, arguments);
    va_end(arguments);
}

static void begin(alarms *all, const char *subject) {
    MT_APPEND(*all)->text[0] = '\0';
    add(all, "! %s", subject);
}

static void add_peers(alarms *all, size_t count) {
    if (count > 1)
        add(all, " Likewise on %zu more GPU%s.", count - 1, count > 2 ? "s" : "");
}

static void add_ooms(alarms *all, const mt_live_view *view, bool were_caught) {
    const mt_live_gpu *first = NULL;
    size_t count = 0;
    MT_EACH_POINTER(gpu, view->gpus)
        if (gpu->oom_count > 0 && gpu->last_oom.caught == were_caught && count++ == 0)
            first = gpu;
    if (!first)
        return;
    const mt_oom *oom = &first->last_oom;
    begin(all, mt_live_gpu_words(first));
    add(all, " ran out of memory");
    if (first->oom_count > 1)
        add(all, " %" PRIu64 " times, last", first->oom_count);
    add(all, " in %s, asking for %s at %s%s.", mt_when_words(oom->step, oom->phase),
        mt_size((uint64_t)oom->request).text, mt_fitted(mt_site_words(&oom->site), LONGEST_NAME),
        were_caught ? ", and went on" : "");
    add_peers(all, count);
}

static void add_sentences(alarms *all, const mt_sentences *sentences) {
    MT_EACH_POINTER(sentence, *MT_FIRST(*sentences, MOST_OF_A_KIND))
        begin(all, mt_printable(sentence));
    if (sentences->count > MOST_OF_A_KIND)
        add(all, " And %zu more.", sentences->count - MOST_OF_A_KIND);
}

static void add_outlook(alarms *all, mt_outlook outlook, bool goes_on) {
    add(all, " %s by %s a step", goes_on ? "grows" : "grew", mt_size((uint64_t)outlook.rate).text);
    if (goes_on && outlook.steps_left != MT_UNKNOWN)
        add(all, ": full in about %" PRId64 " step%s", outlook.steps_left,
            outlook.steps_left == 1 ? "" : "s");
    add(all, ".");
}

static void add_growth(alarms *all, const mt_live_view *view) {
    const mt_live_gpu *soonest = NULL;
    size_t count = 0;
    MT_EACH_POINTER(gpu, view->gpus)
        if (gpu->outlook.rate > 0 &&
            (count++ == 0 || (uint64_t)gpu->outlook.steps_left < (uint64_t)soonest->outlook.steps_left))
            soonest = gpu;
    if (!soonest)
        return;
    begin(all, mt_live_gpu_words(soonest));
    add(all, ": memory");
    add_outlook(all, soonest->outlook, !soonest->has_ended);
    add_peers(all, count);
}

static void add_host_growth(alarms *all, const mt_live_view *view) {
    MT_EACH(host, view->hosts) {
        if (host->outlook.rate <= 0)
            continue;
        begin(all, "host RAM");
        if (view->hosts.count > 1 && host->hostname)
            add(all, " on %s", mt_fitted(host->hostname, LONGEST_NAME));
        add_outlook(all, host->outlook, view->is_running);
    }
}

static void add_caveats(alarms *all, const mt_live_view *view) {
    MT_EACH_POINTER(gpu, view->gpus)
        if (gpu->has_lost_events) {
            begin(all, mt_live_gpu_words(gpu));
            add(all, " has lost events, so its figures may be old. Its disk may be full.");
            break;
        }
    if (view->earlier_attempts > 0) {
        begin(all, "the job was restarted:");
        add(all, " this is attempt %" PRId64 ".", view->earlier_attempts + 1);
    }
    add_sentences(all, &view->errors);
}

void mt_draw_alarms(mt_canvas *canvas, const mt_live_view *view, int rows) {
    alarms all = {0};
    add_ooms(&all, view, false);
    add_sentences(&all, &view->deaths);
    add_growth(&all, view);
    add_host_growth(&all, view);
    add_ooms(&all, view, true);
    add_caveats(&all, view);
    int end = canvas->row + (int)mt_higher(rows, 1);
    for (size_t i = 0; i < all.count && canvas->row < end; i++) {
        int spare = (int)mt_higher(end - canvas->row - (int)(all.count - i), 0);
        mt_draw_wrapped(canvas, MT_INK_ALARM, spare < MOST_LINES ? spare + 1 : MOST_LINES, all.items[i].text);
    }
    free(all.items);
}
