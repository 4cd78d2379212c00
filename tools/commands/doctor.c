#include "base/releases.h"
#include "tools/arguments.h"
#include "tools/doctor/checklist.h"
#include "tools/doctor/self_test.h"
#include "tools/output.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

enum { OPTION_PYTHON, OPTION_QUICK };

static const mt_option options[] = {
    [OPTION_PYTHON] = {"python", 0, "PYTHON", "the interpreter that runs your jobs (default: python3)"},
    [OPTION_QUICK] = {"quick", 0, NULL, "only look, and leave out the self-test"},
    {0},
};

static bool check_python(const mt_test_job *found) {
    const char *version = mt_text_fact(found, "python");
    long minor = mt_minor_release(version, 3);
    bool is_known =
        minor >= MT_OLDEST_PYTHON && minor <= MT_NEWEST_PYTHON && mt_number_fact(found, "is_usual") == 1;
    mt_add_result(
        is_known ? MT_FINE : MT_LIMITED, "Python", "%s, %s%s", version, mt_text_fact(found, "executable"),
        is_known ? ""
                 : ". Only totals are recorded, with no lines, modules or roles: use " MT_KNOWN_PYTHONS
                   ", with the GIL.");
    return is_known;
}

static bool check_pytorch(const mt_test_job *found, bool has_gpu) {
    const char *version = mt_text_fact(found, "torch"), *cuda = mt_text_fact(found, "cuda");
    if (!version) {
        mt_add_result(MT_LIMITED, "PyTorch",
                      "cannot be imported (%s). Name your jobs' interpreter with --python.",
                      mt_text_fact(found, "torch_error"));
        return false;
    }
    long minor = mt_minor_release(version, 2);
    const char *cost =
        !cuda ? "It is not built for CUDA, so only its CPU tensors are recorded, and fit cannot use it."
        : minor < MT_OLDEST_PYTORCH || minor > MT_NEWEST_PYTORCH
            ? "Only " MT_KNOWN_PYTORCHES " are tested. On a newer one, steps are counted by backward "
              "passes and ranges are left out, unless " MT_TRUST_VARIABLE "=1."
        : has_gpu && mt_number_fact(found, "sees_gpu") != 1 ? "It sees no GPU, so it may need a newer driver."
                                                            : NULL;
    mt_add_result(cost ? MT_LIMITED : MT_FINE, "PyTorch", "%s%s%s", version,
                  cuda ? mt_format(", for CUDA %s", cuda) : "", cost ? mt_format(". %s", cost) : "");
    return cuda != NULL;
}

/* Whether the self-test can run. */
static bool check_environment(mt_test_setup *setup) {
    mt_test_job found = {.task = "describe"};
    bool can_test = mt_run_test_job(setup, NULL, &found);
    if (can_test) {
        can_test = check_python(&found);
        can_test &= check_pytorch(&found, setup->cards.count > 0);
    } else {
        mt_add_result(MT_LIMITED, "Python",
                      "%s did not answer: %s Name your jobs' interpreter with --python.",
                      mt_quoted(setup->python), found.failure);
    }
    mt_check_cupti(mt_text_fact(&found, "cupti"));
    if (mt_number_fact(&found, "sees_gpu") != 1)
        setup->cards.count = 0;
    mt_test_job_free(&found);
    return can_test && (setup->cards.count > 0 || mt_has_virtual_gpu());
}

static mt_error run(const mt_arguments *arguments) {
    if (arguments->operand_count != 0)
        return mt_usage_error(&mt_doctor_subcommand, "doctor takes no operand");
    const char *python = arguments->values[OPTION_PYTHON];
    char scratch[PATH_MAX];
    snprintf(scratch, sizeof scratch, "%s/memtrace-doctor-XXXXXX", mt_temporary_folder());
    if (!mkdtemp(scratch))
        return mt_format("cannot make a temporary folder (%s). Set TMPDIR to one that you can write.",
                         strerror(errno));

    puts("memtrace " MEMTRACE_VERSION);
    mt_begin_section("This machine");
    bool is_whole = mt_check_installation();
    mt_check_ptrace(); /* Before the driver has threads, which a fork would leave behind. */
    mt_test_setup setup = {python ? python : "python3", scratch, mt_check_driver()};
    mt_check_nvml();
    bool can_test = is_whole && check_environment(&setup);
    if (can_test && !arguments->values[OPTION_QUICK])
        mt_run_self_test(&setup);
    else
        mt_add_result(MT_UNTRIED, "self-test", "%s",
                      can_test ? "leave out --quick to run it"
                               : "it needs a supported Python, with PyTorch built for CUDA");
    rmdir(scratch);
    return mt_sum_up_checklist() ? NULL : mt_negative_verdict;
}

const mt_subcommand mt_doctor_subcommand = {
    .name = "doctor",
    .usage = "[--python PYTHON] [--quick]",
    .summary = "Check this machine, and prove memtrace's figures on its GPU",
    .examples = {"memtrace doctor", "srun --gpus 2 memtrace doctor --python venv/bin/python"},
    .options = options,
    .run = run,
};
