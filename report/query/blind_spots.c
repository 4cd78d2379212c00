#include "report/query/blind_spots.h"

#define DRIVER_CALLS "the allocations of NCCL, cuBLAS, cuDNN and statically linked code"

static const char *const without_cupti[][3] = {
    {MT_CUPTI_OFF, "MEMTRACE_CUPTI is 0", ""},
    {MT_CUPTI_MISSING, "CUPTI was not found", " Install it, or set MEMTRACE_CUPTI to its path."},
    {MT_CUPTI_REFUSED, "CUPTI refused to start", " Set MEMTRACE_CUPTI to a libcupti that suits the driver."},
    {MT_CUPTI_UNSUPPORTED, "CUPTI does not work on a virtualised, confidential or mining card", ""},
    {MT_CUPTI_TAKEN, "another tool, such as Nsight, had CUPTI", " Run without it to see them."},
    {MT_CUPTI_NOT_CALLED, "the driver did not call memtrace through CUDA_INJECTION64_PATH", ""},
    {MT_CUPTI_GAVE_WAY, "CUPTI was given to the job's own profiler", " Those before that were seen."},
};

static const mt_blind_spot without_nvml[MT_MISSING_REASONS] = {
    [MT_SAMPLE_NO_NVML] =
        {"nvml_missing",
         "NVML could not be loaded. In a container, add utility to NVIDIA_DRIVER_CAPABILITIES."},
    [MT_SAMPLE_NO_DEVICE] = {"nvml_no_device", "NVML does not know this device."},
    [MT_SAMPLE_NO_PERMISSION] = {"nvml_no_permission",
                                 "NVML may not list this device's processes, as is usual under MIG."},
    [MT_SAMPLE_NO_PROCESS_FIGURE] = {"nvml_no_process_figure",
                                     "NVML has no figure for this process, as is usual under WSL."},
    [MT_SAMPLE_FOREIGN_PIDS] = {"nvml_host_pids", "NVML gives the host's pids, and several could be this "
                                                  "process. Start the container with --pid=host."},
};

static bool has_value(const mt_query *query, const char *key, const char *value) {
    const char *given = mt_property(query->trace->reader, key);
    return given && strcmp(given, value) == 0;
}

static void find_limits_of_snapshot(const mt_query *query, mt_gpu *gpu) {
    const mt_reader *reader = query->trace->reader;
    bool has_history = !mt_lacks_history(gpu);
    const struct {
        bool applies;
        mt_blind_spot spot;
    } limits[] = {
        {true,
         {"snapshot", "A snapshot cannot show holders, shapes, modules, the CUDA context, libraries' memory "
                      "or host RAM, and roles are inferred from its stacks. memtrace run records them all."}},
        {!has_history,
         {"snapshot_no_history",
          "This is one moment, and the job's peak may have been higher. For a timeline and stacks, call "
          "torch.cuda.memory._record_memory_history() at the job's start."}},
        {has_value(query, MT_SNAPSHOT, MT_HISTORY_PARTIAL),
         {"snapshot_partial_history",
          "The history began late, or wrapped at max_entries: an earlier peak is not seen, steps count from "
          "its start, and older tensors may lack stacks."}},
        {has_history && mt_definition_count(reader, MT_PYTHON_FRAME) == 0,
         {"snapshot_no_stacks", "It has no Python stacks, and so no lines. Record with context=\"all\"."}},
        {has_history && !mt_property(reader, "unix_time"),
         {"snapshot_no_times", "It has no times, so each entry counts as a microsecond."}},
        {has_value(query, MT_SNAPSHOT_DOUBT, MT_DOUBT_OF_ENTRIES),
         {"snapshot_missing_entries", "The history lacks some allocations or frees, as with skip_actions, so "
                                      "these figures may be wrong."}},
        {has_value(query, MT_SNAPSHOT_DOUBT, MT_DOUBT_OF_SIZES),
         {"snapshot_unknown_rounding", "The allocator sized its blocks by settings that the snapshot does "
                                       "not give, so these figures may be low."}},
    };
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++)
        if (limits[i].applies)
            *MT_APPEND(gpu->unseen) = limits[i].spot;
}

void mt_find_blind_spots(const mt_query *query, mt_gpu *gpu) {
    if (gpu->snapshot) {
        find_limits_of_snapshot(query, gpu);
        return;
    }
    const mt_reader *reader = query->trace->reader;
    const mt_device_facts *facts = query->facts;
    const char *older = mt_property(reader, "attached");
    if (older && strcmp(older, MT_OLDER_LISTED) != 0)
        *MT_APPEND(gpu->unseen) = (mt_blind_spot){
            "older_tensors", "Not seen: tensors older than the attach, so these figures are low. Only "
                             "PyTorch's native allocator lists them, and only while Python answers. Record "
                             "the job from its start to see them."};
    const char *cupti =
        gpu->name ? mt_property(reader, "cupti") : NULL; /* With no driver, nothing was missed. */
    const char *effect = facts->has_whole_sample ? ", which count as context or unexplained" : "";
    for (size_t i = 0; cupti && i < sizeof without_cupti / sizeof *without_cupti; i++)
        if (strcmp(cupti, without_cupti[i][0]) == 0)
            *MT_APPEND(gpu->unseen) = (mt_blind_spot){mt_format("cupti_%s", cupti),
                                                      mt_format("Not seen: " DRIVER_CALLS "%s: %s.%s", effect,
                                                                without_cupti[i][1], without_cupti[i][2])};
    const char *plugged = mt_property(reader, MT_PLUGGED_INTO);
    if (cupti && strcmp(cupti, MT_CUPTI_ON) != 0 && plugged && strcmp(plugged, MT_PLUGGED_INTO_POOL) == 0)
        *MT_APPEND(gpu->unseen) = (mt_blind_spot){
            "pool_sleep",
            "Not seen without CUPTI: whether a memory pool was put to sleep, as vLLM's can be. Its "
            "tensors count here even while they are off the card."};
    if (!facts->has_whole_sample && facts->lack)
        *MT_APPEND(gpu->unseen) = (mt_blind_spot){
            without_nvml[facts->lack].cause,
            mt_format("Not seen: the context, and anything unexplained: %s", without_nvml[facts->lack].text)};
}
