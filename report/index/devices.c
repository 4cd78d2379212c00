#include "report/index/index.h"

mt_device_facts *mt_facts_of(mt_index *index, unsigned device) {
    mt_device_facts **facts = &index->devices.facts[device];
    return *facts ? *facts : (*facts = mt_allocate(1, sizeof **facts));
}

static mt_device_facts *use_device(mt_index *index, uint64_t number) {
    mt_device_facts *device = mt_facts_of(index, (unsigned)number);
    device->is_used = true;
    return device;
}

static void raise_range_peak(mt_device_facts *device, uint64_t name, mt_peak peak) {
    mt_range_peak *range = name ? MT_ROW(device->ranges, device->range_keys, name) : NULL;
    if (range && (!range->name || peak.bytes > range->peak.bytes))
        *range = (mt_range_peak){name, peak};
}

void mt_add_range_to_devices(mt_index *index, const mt_live_set *live, uint64_t name) {
    for (unsigned device = 0; device < MT_MAX_DEVICES && !live->is_in_gap; device++)
        if (index->devices.facts[device] && index->devices.facts[device]->is_used)
            raise_range_peak(index->devices.facts[device], name,
                             (mt_peak){live->totals[device].allocated, index->rows.events + 1});
}

/* With backend:cudaMallocAsync, PyTorch may trim its pool and ask again before the job hears of a failure.
 * The job's own second try would come by the same native path. */
static bool is_allocators_retry(const mt_index *index, const mt_device_facts *device,
                                const mt_requests *request) {
    const mt_oom_row *last = device->ooms.count ? MT_LAST(device->ooms) : NULL;
    if (!last || last->event != device->last_request || last->was_retried ||
        !request->context->is_by_allocator)
        return false;
    const mt_context *first = index->trace.contexts[last->context].facts, *second = request->context->facts;
    return request->size == last->size && first->python == second->python && first->native != second->native;
}

static void follow_ooms(const mt_index *index, mt_device_facts *device, const mt_requests *request) {
    bool is_retry = is_allocators_retry(index, device, request);
    device->ooms.count -= is_retry;
    device->last_request = request->last;
    if (request->oom)
        *MT_APPEND(device->ooms) = (mt_oom_row){request->last,
                                                request->size,
                                                request->context->id,
                                                (uint32_t)request->oom->oom.shape,
                                                request->range,
                                                is_retry,
                                                (uint32_t)request->oom->oom.owner};
}

static void raise_fullest(mt_device_facts *device, const mt_totals *totals, mt_peak allocated) {
    int64_t bytes = mt_accounted(totals);
    if (bytes < device->fullest.bytes ||
        (bytes == device->fullest.bytes && allocated.bytes <= device->allocated_at_fullest))
        return;
    device->fullest = (mt_peak){bytes, allocated.position};
    device->allocated_at_fullest = allocated.bytes;
}

static void raise_peaks(mt_index *index, mt_device_facts *device, const mt_requests *requests) {
    const mt_stretches *stretches = &index->stretches;
    mt_peak now = requests->highest;
    /* After an attach, the same peak may come again in a whole step, or with more of its lines known. */
    bool is_in_partial_step = stretches->began_mid_step && !stretches->is_past_first_update;
    bool is_better_known =
        requests->older < device->older_at_peak || (device->peaked_in_partial_step && !is_in_partial_step);
    if (now.bytes > device->peak.bytes || (now.bytes == device->peak.bytes && is_better_known)) {
        device->peak = now;
        device->older_at_peak = requests->older;
        device->peaked_in_partial_step = is_in_partial_step;
    }
    MT_EACH(range, index->ranges.open)
        raise_range_peak(device, range->name, now);

    mt_peak *last = device->phase_peaks.count ? MT_LAST(device->phase_peaks) : NULL;
    if (!last)
        device->first_context = requests->context->id;
    if (!last || last->position <= MT_LAST(stretches->list)->start)
        *MT_ADD_ROW(&index->tables, device->phase_peaks) = now;
    else if (now.bytes > last->bytes)
        *last = now;
}

void mt_add_requests_to_device(mt_index *index, const mt_live_set *live, const mt_requests *requests) {
    const mt_context_traits *context = requests->context;
    mt_device_facts *device = use_device(index, context->device);
    const mt_totals *totals = &live->totals[context->device];
    follow_ooms(index, device, requests);
    device->has_direct_tensors |= totals->direct > 0;
    if (live->is_in_gap)
        return;
    device->has_recomputed |= context->recomputes;
    device->has_compiled |= context->is_compiled;
    if (totals->reserved > device->max_reserved)
        device->max_reserved = totals->reserved;
    raise_peaks(index, device, requests);
    raise_fullest(device, totals, requests->highest);
    if (device->peak.position == requests->highest.position)
        device->libraries_at_peak = totals->libraries;
    if (requests->oom)
        return;
    device->changes += requests->count;
    bool is_work = context->facts->outermost_module || context->facts->flags & MT_CONTEXT_IN_BACKWARD ||
                   !mt_has_allocator(&index->trace, context->device);
    if (is_work && (context->device != MT_HOST_DEVICE || index->trace.kind.runs_on_cpu))
        index->devices.last_progress = requests->last;
}

/* A device with no tensors is fullest where its libraries are. */
void mt_add_cuda_allocation_to_device(mt_index *index, const mt_live_set *live,
                                      const mt_context_traits *context) {
    unsigned number = context->device;
    mt_device_facts *device = use_device(index, number);
    const mt_totals *totals = &live->totals[number];
    if (!live->is_in_gap && !mt_may_be_for_segment(context))
        raise_fullest(device, totals, (mt_peak){totals->allocated, index->rows.events + 1});
    if (device->peak.bytes == 0 && !live->is_in_gap &&
        live->totals[number].libraries >= device->max_libraries) {
        device->max_libraries = live->totals[number].libraries;
        device->peak.position = index->rows.events + 1;
    }
}

void mt_add_sample_to_device(mt_index *index, const mt_live_set *live, const mt_record *event) {
    const __typeof__(event->sample) *sample = &event->sample;
    mt_device_facts *device = use_device(index, sample->device);
    device->lack = (mt_missing_reason)sample->why_missing;
    device->max_process = (int64_t)mt_larger((uint64_t)device->max_process, sample->process);
    bool is_whole = device->lack == MT_SAMPLE_WHOLE;
    if (is_whole && !device->has_whole_sample)
        device->samples.count = 0;
    device->has_whole_sample |= is_whole;
    if (is_whole == device->has_whole_sample)
        *MT_ADD_ROW(&index->tables, device->samples) = (mt_sample){
            index->rows.events,    event->time,           (int64_t)sample->process,
            (int64_t)sample->used, (int64_t)sample->free, mt_accounted(&live->totals[sample->device])};
}

static void add_failure(mt_index *index, const mt_record *event) {
    const __typeof__(event->failed_call) *call = &event->failed_call;
    mt_device_facts *device = use_device(index, index->trace.contexts[call->context].device);
    const uint64_t key[] = {call->call, call->error, call->context};
    mt_failure *failure = MT_ROW(device->failures, device->failure_keys, key);
    if (failure->count++ == 0)
        *failure = (mt_failure){call->call, call->error, call->size, call->context, 1};
}

void mt_add_to_devices(mt_index *index, const mt_record *event) {
    mt_devices *devices = &index->devices;
    if (event->type == MT_MARK && event->mark.kind == MT_MARK_BACKWARD_END) {
        if (devices->has_new_counts)
            memcpy(devices->parameters, devices->latest_parameters, sizeof devices->parameters);
        devices->has_new_counts = false;
        devices->has_trained = !index->trace.kind.is_attached || devices->has_counts;
    } else if (event->type == MT_PARAMETERS) {
        devices->latest_parameters[event->parameters.device] = (mt_parameter_count){
            true, (int64_t)event->parameters.trainable, (int64_t)event->parameters.frozen,
            (int64_t)(event->parameters.offloaded % MT_MAX_SIZE)};
        devices->has_counts = devices->has_new_counts = true;
    } else if (event->type == MT_OOM && index->trace.contexts[event->oom.context].cudnn) {
        use_device(index, index->trace.contexts[event->oom.context].device)->refused_workspace =
            (mt_oom_row){index->rows.events, event->oom.size, .context = (uint32_t)event->oom.context};
    } else if (event->type == MT_FAILED_CALL) {
        add_failure(index, event);
    } else if (event->type == MT_GAP_TOTALS) {
        mt_device_facts *device = use_device(index, event->gap_totals.device);
        device->max_reserved = (int64_t)mt_larger((uint64_t)device->max_reserved, event->gap_totals.reserved);
    } else if (event->type == MT_GAP_END && (event->gap_counts.calls || event->gap_counts.backwards)) {
        devices->last_progress = index->rows.events;
    }
}

void mt_complete_devices(mt_index *index) {
    for (unsigned number = 0; number < MT_MAX_DEVICES && index->ending.failed_at; number++) {
        mt_device_facts *device = index->devices.facts[number];
        if (device && device->refused_workspace.size &&
            device->refused_workspace.event > device->last_request)
            *MT_APPEND(device->ooms) = device->refused_workspace;
    }
}

void mt_publish_devices(mt_index *index, const mt_live_set *live) {
    for (unsigned device = 0; device < MT_MAX_DEVICES; device++)
        if (index->devices.facts[device])
            index->devices.facts[device]->last = live->totals[device];
}

void mt_devices_free(mt_devices *devices) {
    for (unsigned number = 0; number < MT_MAX_DEVICES; number++) {
        mt_device_facts *device = devices->facts[number];
        if (!device)
            continue;
        free(device->ooms.items);
        free(device->failures.items);
        free(device->ranges.items);
        mt_keys_free(&device->failure_keys);
        mt_keys_free(&device->range_keys);
        free(device);
    }
}
