#include "interpose/sources/cuda/nvml.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NOT_AVAILABLE ULLONG_MAX

enum { SPARE_PROCESSES = 16, HIGHEST_PID = 1 << 22 };

typedef int list_processes(void *device, unsigned *count, mt_nvml_process *processes);

static struct {
    int (*initialise)(void);
    int (*device_by_uuid)(const char *uuid, void **device);
    int (*memory)(void *device, mt_nvml_memory *memory);
    list_processes *processes, *mps_processes;
} nvml;

/* Older drivers have only the _v2 process lists, whose layout is that of _v3. */
static void *either(void *library, const char *name, const char *older) {
    void *function = dlsym(library, name);
    return function ? function : dlsym(library, older);
}

/* NVML is never shut down, since the job may be using it too. */
static bool load(void) {
    void *library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    nvml.initialise = dlsym(library, "nvmlInit_v2");
    nvml.device_by_uuid = dlsym(library, "nvmlDeviceGetHandleByUUID");
    nvml.memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    nvml.processes =
        either(library, "nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2");
    nvml.mps_processes = either(library, "nvmlDeviceGetMPSComputeRunningProcesses_v3",
                                "nvmlDeviceGetMPSComputeRunningProcesses_v2");
    return nvml.initialise && nvml.device_by_uuid && nvml.memory && nvml.processes && nvml.initialise() == 0;
}

/* By UUID, since CUDA and NVML number devices differently. For a MIG slice the driver gives the slice's. */
void mt_open_nvml_device(mt_nvml_device *device, const char *uuid) {
    static enum { UNTRIED, LOADED, ABSENT } library;
    if (library == UNTRIED)
        library = load() ? LOADED : ABSENT;
    device->failure = library == ABSENT ? MT_SAMPLE_NO_NVML : MT_SAMPLE_NO_DEVICE;
    if (library == ABSENT || !uuid)
        return;
    char slice[64];
    snprintf(slice, sizeof slice, "MIG%s", uuid + strlen("GPU"));
    if (nvml.device_by_uuid(uuid, &device->handle) != 0 && nvml.device_by_uuid(slice, &device->handle) != 0)
        device->handle = NULL;
}

typedef struct {
    mt_nvml_process *items;
    unsigned room, count;
} process_list;

/* Drivers 535.43 to 535.86 write entries with one more field, under the same function's name. */
typedef struct {
    mt_nvml_process process;
    unsigned long long protected_memory;
} wide_entry;

/* Repacks a list of wide entries. It shows by a 0, the first one's protected memory, where the second pid
 * should be. */
static void narrow(process_list *list) {
    const wide_entry *wide = (const wide_entry *)list->items;
    if (list->count < 2 || list->items[1].pid != 0 || wide[1].process.pid == 0 ||
        wide[1].process.pid > HIGHEST_PID)
        return;
    for (unsigned i = 1; i < list->count; i++)
        memmove(&list->items[i], &wide[i].process, sizeof *list->items);
}

static int read_list(list_processes *read, void *handle, process_list *list) {
    for (;;) {
        list->count = list->room;
        int status = list->room ? read(handle, &list->count, list->items) : MT_NVML_INSUFFICIENT_SIZE;
        if (status == 0)
            narrow(list);
        if (status != MT_NVML_INSUFFICIENT_SIZE || list->count < list->room)
            return status;
        void *grown = realloc(list->items, (list->count + SPARE_PROCESSES) * sizeof(wide_entry));
        if (!grown)
            return status;
        *list = (process_list){grown, list->count + SPARE_PROCESSES, 0};
    }
}

/* The one entry with that pid, or with any if it is 0, that holds enough. */
static const mt_nvml_process *only_match(const process_list *list, unsigned pid, uint64_t at_least) {
    const mt_nvml_process *match = NULL;
    for (const mt_nvml_process *each = list->items; each < list->items + list->count; each++) {
        if ((pid && each->pid != pid) || each->used < at_least)
            continue;
        if (match && (match->pid != each->pid || match->used != each->used))
            return NULL;
        match = each;
    }
    return match;
}

static mt_missing_reason read_process(mt_nvml_device *device, uint64_t at_least, uint64_t *bytes) {
    static process_list list, clients;
    int status = read_list(nvml.processes, device->handle, &list);
    if (status != 0)
        return status == MT_NVML_NO_PERMISSION ? MT_SAMPLE_NO_PERMISSION : MT_SAMPLE_NO_PROCESS_FIGURE;
    unsigned pid = device->pid ? device->pid : (unsigned)getpid();
    const mt_nvml_process *ours = only_match(&list, pid, 0);
    /* Under MPS the first list has only the server. */
    bool has_clients = !ours && nvml.mps_processes &&
                       read_list(nvml.mps_processes, device->handle, &clients) == 0 && clients.count > 0;
    if (has_clients)
        ours = only_match(&clients, pid, 0);
    /* In a container NVML may give the host's pids. Our entry is then the only one as large as the ledger. */
    if (!ours && !device->pid && at_least > 0)
        ours = only_match(has_clients ? &clients : &list, 0, at_least);
    if (!ours && device->pid) /* Our context is gone. */
        return MT_SAMPLE_WHOLE;
    if (!ours)
        return list.count && list.items[0].used != NOT_AVAILABLE ? MT_SAMPLE_FOREIGN_PIDS
                                                                 : MT_SAMPLE_NO_PROCESS_FIGURE;
    if (ours->used == NOT_AVAILABLE)
        return MT_SAMPLE_NO_PROCESS_FIGURE;
    device->pid = ours->pid;
    *bytes = ours->used;
    return MT_SAMPLE_WHOLE;
}

void mt_read_nvml(mt_nvml_device *device, uint64_t at_least, mt_record *sample) {
    sample->sample.why_missing =
        device->handle ? read_process(device, at_least, &sample->sample.process) : device->failure;
    mt_nvml_memory memory;
    if (device->handle && nvml.memory(device->handle, &memory) == 0) {
        sample->sample.used = memory.used;
        sample->sample.free = memory.free;
    }
}
