#include "report/render/html/history.h"

#include "report/render/json/parts.h"

static void push(json_t *array, int64_t value) {
    json_array_append_new(array, json_integer(value));
}

/* Pairs: how many points on the value next changes, and by how much. */
#define COLUMN(history, value_of_point)                                                                      \
    __extension__({                                                                                          \
        json_t *pairs_ = json_array();                                                                       \
        int64_t before_ = 0;                                                                                 \
        for (size_t index = 0, last_ = 0; index < (history)->points.count; index++) {                        \
            const mt_point *point = &(history)->points.items[index];                                         \
            int64_t value_ = (int64_t)(value_of_point);                                                      \
            if (value_ == before_)                                                                           \
                continue;                                                                                    \
            push(pairs_, (int64_t)(index - last_));                                                          \
            push(pairs_, (int64_t)((uint64_t)value_ - (uint64_t)before_));                                   \
            before_ = value_;                                                                                \
            last_ = index;                                                                                   \
        }                                                                                                    \
        pairs_;                                                                                              \
    })

static json_t *columns_json(const mt_history *history, json_t *ranges) {
    json_t *object = json_object();
    mt_keys range_index = {0};
    MT_SET("range", COLUMN(history, mt_json_place_of(point->range, ranges, &range_index)));
    mt_keys_free(&range_index);
    MT_SET("skipped", COLUMN(history, point->change - index));
    MT_SET("milliseconds", COLUMN(history, point->microseconds / 1000));
    MT_SET("step", COLUMN(history, point->step));
    MT_SET("phase", COLUMN(history, point->phase));
    MT_SET("full", COLUMN(history, point->is_full));
    MT_SET("refused", COLUMN(history, point->oom_request));
    MT_SET("reserved", COLUMN(history, point->allocated + point->cache));
    MT_SET("libraries", COLUMN(history, point->libraries));
    MT_SET("context", COLUMN(history, point->context));
    MT_SET("unexplained", COLUMN(history, point->unexplained));
    for (mt_role role = 0; role < MT_ROLES; role++)
        MT_SET(mt_role_names[role], COLUMN(history, point->roles[role]));
    return object;
}

/* Fours: how many points on, the group, its change in count, and how far its bytes are from the typical. */
static json_t *changes_json(const mt_history *history) {
    json_t *array = json_array();
    for (size_t i = 0; i < history->changes.count; i++) {
        const mt_group_change *change = &history->changes.items[i];
        const mt_group *group = &history->groups.items[change->group];
        push(array, change->point - (i ? change[-1].point : 0));
        push(array, change->group);
        push(array, change->count);
        push(array, change->bytes - change->count * group->typical_size);
    }
    return array;
}

static json_t *kind_json(const mt_group *group) {
    return json_pack("[i o o i I]", group->kind.role, mt_json_shown(group->kind.dtype),
                     mt_json_shape(&group->kind), group->detail, (json_int_t)group->typical_size);
}

/* Fours: a kind, and the ids of a stack, a site and a module. Layers share their kinds. */
static void set_groups(json_t *object, const mt_history *history) {
    json_t *kinds = json_array(), *groups = json_array();
    mt_keys index = {0};
    for (const mt_group *group = history->groups.items; group < history->groups.items + history->groups.count;
         group++) {
        const struct {
            mt_tensor_kind kind;
            int64_t detail, size;
        } key = {group->kind, group->detail, group->typical_size};
        size_t kind = mt_key_number(&index, &key, sizeof key);
        if (kind == json_array_size(kinds))
            json_array_append_new(kinds, kind_json(group));
        push(groups, (int64_t)kind);
        push(groups, group->stack);
        push(groups, group->site);
        push(groups, group->module);
    }
    mt_keys_free(&index);
    MT_SET("kinds", kinds);
    MT_SET("groups", groups);
}

static json_t *place_json(const mt_frame *frame) {
    if (!frame->file && !frame->function)
        return json_null();
    const char *file = frame->file ? mt_location_words(&(mt_frame){.file = frame->file}) : NULL;
    return json_pack("[o o I]", mt_json_shown(frame->function), mt_json_shown(file), (json_int_t)frame->line);
}

static json_t *frame_json(const mt_stack_frame *frame) {
    return json_pack("[o i b]", place_json(&frame->frame), frame->kind, frame->is_native);
}

static json_t *site_json(const mt_site *site) {
    return json_pack("[o o]", place_json(&site->at), place_json(&site->user));
}

static json_t *module_json(const mt_named_module *module) {
    return json_pack("[o o o]", mt_json_shown(module->name), mt_json_shown(module->pattern),
                     mt_json_shown(module->class_name));
}

static json_t *bookmark_json(const mt_bookmark *bookmark) {
    return json_pack("{so sI}", "name", mt_json_shown(bookmark->name), "point", (json_int_t)bookmark->point);
}

json_t *mt_history_json(const mt_history *history) {
    json_t *object = json_object(), *calls = json_array();
    for (size_t i = 0; i < history->stacks.calls.count; i++) {
        push(calls, history->stacks.calls.items[i].caller);
        push(calls, history->stacks.calls.items[i].frame);
    }
    MT_SET("points", json_integer((json_int_t)history->points.count));
    MT_SET("ranges", json_array());
    MT_SET("columns", columns_json(history, json_object_get(object, "ranges")));
    MT_SET("bookmarks", MT_ARRAY_OF(history->bookmarks, bookmark_json));
    set_groups(object, history);
    MT_SET("changes", changes_json(history));
    MT_SET("frames", MT_ARRAY_OF(history->stacks.frames, frame_json));
    MT_SET("calls", calls);
    MT_SET("sites", MT_ARRAY_OF(history->sites, site_json));
    MT_SET("modules", MT_ARRAY_OF(history->modules, module_json));
    return object;
}
