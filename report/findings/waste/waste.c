#include "report/findings/waste/waste.h"

/* Fewer may be one step's tensors, which a variable still names. */
enum { FEWEST_IN_COLLECTION = 3 };

static bool is_other_collection(const mt_holder *main, const mt_holder *other) {
    return other->through & MT_THROUGH_COLLECTION && other->count >= FEWEST_IN_COLLECTION &&
           strncmp(main->path, other->path,
                   mt_smaller(strcspn(main->path, "["), strcspn(other->path, "[")) + 1) != 0;
}

static int64_t beside_graph(const mt_holders *holders, const mt_group *group) {
    enum { LEAST_PART = 50 };
    if (!(group->holder.through & MT_THROUGH_COLLECTION))
        return 0;
    const char *tensors = mt_before_graph(group->holder.path);
    int64_t own = 0, in_graphs = 0;
    MT_EACH(holder, *holders)
        if (strcmp(mt_before_graph(holder->path), tensors) == 0)
            *(holder->kind == MT_HELD_BY_GRAPH ? &in_graphs : &own) += holder->bytes;
    return own >= group->bytes / LEAST_PART && in_graphs >= group->bytes / LEAST_PART ? own : 0;
}

static void find_holders(const mt_peak_window *window, const mt_members *members, uint64_t position,
                         mt_group *group) {
    mt_holder_sum sum = {0};
    MT_EACH(member, *members) {
        mt_holder holder = mt_holder_at(window, member->allocation, position);
        if (mt_holder_phrase(&holder))
            mt_add_holder(&sum, holder, member->allocation);
    }
    mt_holders holders = mt_finish_holders(&sum, window->query);
    group->holder = holders.count ? holders.items[0] : (mt_holder){0};
    MT_EACH(other, holders)
        if (!group->runner_up.path && other->bytes >= group->bytes / 10 &&
            is_other_collection(&group->holder, other))
            group->runner_up = *other;
    group->beside_graph = beside_graph(&holders, group);
    free(holders.items);
}

mt_group mt_group_of(const mt_peak_window *window, const mt_members *members, uint64_t position) {
    MT_LIST(mt_portion) stacks = {0};
    mt_keys keys = {0};
    mt_group group = {.count = members->count};
    int64_t most = 0;
    MT_EACH(member, *members) {
        const mt_context *facts = member->allocation->context->facts;
        const uint64_t key[] = {facts->python, facts->backward_caller};
        mt_portion *own = MT_ROW(stacks, keys, key);
        *own =
            (mt_portion){own->bytes + member->bytes, mt_larger_allocation(own->example, member->allocation)};
        group.example = own->bytes > most ? own->example : group.example;
        group.bytes += member->bytes;
        most = mt_higher(most, own->bytes);
    }
    mt_keys_free(&keys);
    free(stacks.items);
    find_holders(window, members, position, &group);
    if (group.example) {
        mt_tensor_kind kind = mt_kind_of_allocation(window, group.example);
        mt_site site = mt_site_of_allocation(window, group.example);
        group.saved_by = mt_holder_at(window, group.example, position).saved_by;
        group.made = mt_format("%s, made at %s",
                               kind.dimensions == MT_UNKNOWN
                                   ? mt_format("one of %s", mt_size_words(group.example->bytes))
                                   : mt_shape_words(&kind),
                               mt_site_words(&site));
    }
    return group;
}

mt_waste mt_begin_waste(const mt_peak_window *window) {
    return (mt_waste){window, window->peak_at, .what_if = mt_begin_what_if(window)};
}

void mt_spare(mt_waste *waste, mt_allocation *allocation, uint64_t since, uint64_t until, int64_t bytes) {
    since = mt_larger(since, allocation->since);
    until = mt_smaller(until, allocation->until);
    mt_try_adding(&waste->what_if, since, until, -bytes);
    if (since < waste->position && waste->position <= until && bytes > 0)
        *MT_APPEND(waste->members) = (mt_member){allocation, bytes};
}

static void end_waste(mt_waste *waste, bool is_accepted) {
    if (is_accepted) {
        waste->group = mt_group_of(waste->window, &waste->members, waste->position);
        MT_EACH(member, waste->members)
            member->allocation->is_explained |= !waste->is_shared;
    }
    free(waste->members.items);
    waste->members = (mt_members){0};
}

bool mt_weigh_waste(mt_waste *waste, const mt_gpu *gpu, double share) {
    const mt_peak_window *window = waste->window;
    int64_t bytes = 0;
    MT_EACH(member, waste->members)
        bytes += member->bytes;
    waste->cured = mt_peak_of(&waste->what_if);
    bool matters = mt_matters(window, gpu, bytes, share) &&
                   mt_is_worth_it(window, &(mt_advice){.saves = window->peak - waste->cured.bytes});
    end_waste(waste, matters);
    return matters;
}

void mt_accept_waste(mt_waste *waste) {
    waste->cured = mt_peak_of(&waste->what_if);
    end_waste(waste, true);
}

void mt_drop_waste(mt_waste *waste) {
    free(waste->what_if.changes);
    end_waste(waste, false);
}

mt_finding *mt_report_waste(const mt_waste *waste, mt_gpu *gpu, const mt_rule *rule, const char *text,
                            mt_cure cure) {
    const mt_group *group = &waste->group;
    mt_finding *finding =
        mt_add_finding(waste->window, gpu, rule, group->bytes, group->example,
                       cure.action ? text : mt_format("%s The trace shows no sure cure.", text));
    finding->holder = group->holder;
    if (cure.action) {
        mt_advice advice = mt_advice_for(waste->window, waste->cured, cure.kind, cure.action);
        advice.setting = cure.setting ? cure.setting : advice.setting;
        mt_add_advice(finding, advice);
    }
    return finding;
}
