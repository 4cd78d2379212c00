#include "tools/sandbox/sandbox.h"

#include "base/clock.h"
#include "base/control.h"
#include "base/process.h"
#include "base/run_folder.h"
#include "tools/launch.h"
#include "tools/sandbox/guardian.h"
#include "tools/sandbox/hub.h"
#include "tools/sandbox/landlock.h"
#include "tools/sandbox/layers.h"
#include "tools/sandbox/likely_paths.h"
#include "tools/sandbox/namespaces.h"
#include "tools/sandbox/notes.h"
#include "tools/sandbox/scratch.h"
#include "tools/sandbox/traps.h"
#include "tools/virtual_machine.h"
#include "vgpu/sandbox/requests.h"

#include <errno.h>
#include <unistd.h>

mt_error mt_permissions_from(const mt_arguments *arguments, int first, mt_permissions *permissions) {
    bool is_unprotected = arguments->values[first + MT_OPTION_UNPROTECTED];
    *permissions =
        (mt_permissions){.all_files = is_unprotected,
                         .network = is_unprotected || arguments->values[first + MT_OPTION_NETWORK]};
    for (int i = 0; i < arguments->given_count; i++) {
        const char *named = arguments->given[i].value;
        char real[PATH_MAX];
        if (arguments->given[i].option != first + MT_OPTION_WRITE)
            continue;
        if (!mt_make_folders(named, &(bool){0}) || !realpath(named, real)) {
            const char *cause = strerror(errno);
            return mt_format("cannot write to %s (%s). Give --write a folder that you can write.",
                             mt_quoted(named), cause);
        }
        permissions->all_files |= strcmp(real, "/") == 0;
        *MT_APPEND(permissions->folders) = mt_intern(real);
    }
    mt_prepare_notes();
    return NULL;
}

static void add_writable(mt_sandbox *sandbox, const char *folder) {
    char real[PATH_MAX];
    if (folder && realpath(folder, real))
        *MT_APPEND(sandbox->writable) = mt_intern(real);
}

static void plan_paths(mt_sandbox *sandbox, const mt_permissions *permissions, char **command) {
    for (size_t i = 0; i < permissions->folders.count; i++)
        *MT_APPEND(sandbox->writable) = permissions->folders.items[i];
    add_writable(sandbox, permissions->only_run);
    if (mt_make_folders(mt_private_cache_folder(), &(bool){0}))
        add_writable(sandbox, mt_private_cache_folder());
    /* `memtrace attach` looks here for the job's sockets. */
    const char *sockets = mt_format("/tmp/" MT_CONTROL_FOLDER "%u", geteuid());
    if (mt_make_private_folder(sockets))
        add_writable(sandbox, sockets);
    sandbox->likely = mt_likely_paths(command);
}

/* Experiment trackers cannot reach their servers, and would retry for minutes or fail the job. */
static void turn_off_trackers(const mt_sandbox *sandbox) {
    static const char *const settings[][2] = {
        {"WANDB_MODE", "disabled"},
        {"COMET_MODE", "DISABLED"},
        {"COMET_START_ONLINE", "0"},
        {"NEPTUNE_MODE", "debug"},
        {"CLEARML_OFFLINE_MODE", "1"},
        {"SWANLAB_MODE", "disabled"},
        {"DISABLE_MLFLOW_INTEGRATION", "TRUE"},
    };
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
        setenv(settings[i][0], settings[i][1], 1);
    setenv("MLFLOW_TRACKING_URI", mt_format("sqlite:///%s/mlflow.db", sandbox->scratch), 1);
}

static mt_error choose_file_protection(mt_sandbox *sandbox, const mt_permissions *permissions) {
    bool has_namespaces =
        !(permissions->all_files && permissions->network) && mt_can_have_namespaces(sandbox);
    sandbox->mark.files = permissions->all_files ? MT_FILES_OPEN
                          : has_namespaces       ? MT_FILES_LAYERED
                                                 : MT_FILES_READ_ONLY;
    if (sandbox->mark.files == MT_FILES_READ_ONLY && !mt_has_landlock())
        return "your files cannot be protected here: this system allows neither a mount namespace nor "
               "Landlock. The job would save meaningless checkpoints, and might delete real ones. Point "
               "it at a scratch folder, and add --unprotected.";
    if (has_namespaces && !sandbox->is_privileged && !mt_enter_user_namespace())
        return mt_format("cannot make the sandbox's user namespace (%s). Try again, or point the job at a "
                         "scratch folder and add --unprotected.",
                         strerror(errno));
    return NULL;
}

static mt_error confine(mt_sandbox *sandbox, mt_served_descriptors *served) {
    if (!mt_set_sandbox_mark(sandbox->mark))
        return "cannot mark the job's processes, since `ulimit -Hx` is not unlimited. Raise that limit.";
    sandbox->has_own_network = sandbox->mark.is_offline && mt_enter_network_namespace();
    if (sandbox->mark.is_offline) {
        served->hub = mt_open_hub_gateway();
        turn_off_trackers(sandbox);
    }
    served->requests = mt_listen_for_requests(sandbox);
    if (sandbox->mark.files == MT_FILES_READ_ONLY)
        mt_mirror_hub_cache(sandbox);
    if (sandbox->mark.files == MT_FILES_LAYERED
            ? !mt_add_layers(sandbox, &served->ram_store)
            : sandbox->mark.files == MT_FILES_READ_ONLY && !mt_refuse_writes(sandbox))
        return mt_format("your files cannot be protected here (%s). Point the job at a scratch folder, and "
                         "add --unprotected.",
                         strerror(errno));
    served->traps = mt_set_traps(sandbox);
    if (served->traps < 0 && sandbox->mark.files == MT_FILES_READ_ONLY)
        return "your files cannot be protected here: this system allows neither a mount namespace nor "
               "seccomp's notifications. Point the job at a scratch folder, and add --unprotected.";
    if (served->traps < 0 && sandbox->mark.is_offline && !sandbox->has_own_network)
        return "the job cannot be kept off the network here: this system allows neither a network namespace "
               "nor seccomp's notifications. Check that the job uploads nothing, and add --network.";
    return NULL;
}

/* A process can have only one guardian's traps, so a command in a sandbox stays in that one. */
static mt_error stay_in_outer(mt_sandbox_mark outer, const mt_permissions *permissions) {
    if ((outer.files == MT_FILES_OPEN && !permissions->all_files) ||
        (!outer.is_offline && !permissions->network))
        return "this command is already in a sandbox, which allows more than it asks for. Give both commands "
               "the same --write and --network, or run this one by itself.";
    return NULL;
}

mt_error mt_enter_sandbox(const mt_permissions *permissions, char **command, pid_t *guardian) {
    *guardian = 0;
    mt_sandbox_mark outer = mt_sandbox_mark_of(0);
    if ((outer.files != MT_FILES_OPEN || outer.is_offline) && mt_process_start_time((long)outer.guardian))
        return stay_in_outer(outer, permissions);

    char here[PATH_MAX];
    if (!getcwd(here, sizeof here))
        return "the current folder no longer exists. Change to one that does.";
    mt_sandbox sandbox = {
        .mark = {.is_offline = !permissions->network, .lets_runs_out = !permissions->only_run},
        .here = mt_intern(here)};
    sandbox.mark.salt = (uint64_t)mt_clock(CLOCK_REALTIME) & 0x7fffff;
    mt_error error = mt_make_scratch(&sandbox.scratch);
    if (error)
        return error;
    plan_paths(&sandbox, permissions, command);
    int channel = -1;
    if ((error = choose_file_protection(&sandbox, permissions)) ||
        (error = mt_start_guardian(&sandbox, &channel))) {
        mt_remove_tree(sandbox.scratch);
        return error;
    }
    *guardian = (pid_t)sandbox.mark.guardian;
    setenv(MT_SANDBOX_COMMAND_VARIABLE, mt_format("%d", getpid()), 1);
    mt_served_descriptors served = {-1, -1, -1, -1};
    if (!(error = mt_preload("memtrace/libmemtrace-sandbox.so", MT_AFTER_OTHERS)) &&
        !(error = confine(&sandbox, &served)))
        error = mt_send_to_guardian(channel, &sandbox, &served);
    if (!error && served.traps >= 0 && sandbox.has_own_network)
        mt_add_dead_end_route(); /* Only now, since the guardian must answer its trapped calls. */
    close(channel);
    free(sandbox.writable.items);
    free(sandbox.likely.items);
    return error;
}
