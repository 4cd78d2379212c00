#include "base/cgroup.h"

#include <criterion/criterion.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static char top[] = "/tmp/memtrace-test-XXXXXX";
static mt_cgroup found;

static void enter_folder(void) {
    unsetenv(MT_CGROUP_VARIABLE);
    cr_assert(mkdtemp(top) && chdir(top) == 0);
    cr_assert(mkdir("fs", 0700) == 0 && mkdir("fs/job", 0700) == 0 && mkdir("fs/job/task", 0700) == 0);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place) {
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static void remove_folder(void) {
    nftw(top, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    cr_assert_not_null(file);
    fputs(text, file);
    fclose(file);
}

static mt_host_sample take_sample(void) {
    mt_host_sample sample;
    mt_find_cgroup(".", &found);
    mt_sample_cgroup(&found, &sample);
    return sample;
}

TestSuite(cgroup, .init = enter_folder, .fini = remove_folder);

/* As Slurm has it: the task is counted, and the job is limited. */
Test(cgroup, the_limit_may_be_an_ancestors) {
    write_file("cgroup", "0::/job/task\n");
    write_file("mountinfo", "1 0 0:1 / /proc rw - proc proc rw\n2 0 0:2 / fs rw - cgroup2 cgroup2 rw\n");
    write_file("fs/job/memory.max", "1000000\n");
    write_file("fs/job/memory.stat", "anon 600000\nfile 300000\nfile_mapped 7\nshmem 100000\n");
    write_file("fs/job/memory.events", "oom_kill 9\n");
    write_file("fs/job/task/memory.max", "max\n");
    write_file("fs/job/task/memory.stat", "anon 1\n");
    write_file("fs/job/task/memory.events", "oom 5\noom_kill 2\noom_group_kill 0\n");
    mt_host_sample sample = take_sample();
    cr_assert_str_eq(found.own, "fs/job/task");
    cr_assert(sample.limit == 1000000 && sample.room == 300000 && sample.oom_kills == 2);
    cr_assert(sample.page_cache == 200000 && sample.shared_cache == 100000);
}

/* As Docker has it under version 1: the mount's top is the container, and the path is the host's. */
Test(cgroup, a_container_sees_only_its_own_part) {
    write_file("cgroup", "5:cpu,cpuacct:/other\n4:memory:/docker/abc\n0::/unified\n");
    write_file("mountinfo", "1 0 0:1 /other elsewhere rw - cgroup cgroup rw,cpu,cpuacct\n"
                            "2 0 0:2 /docker/abc fs rw - cgroup cgroup rw,memory\n");
    write_file("fs/memory.limit_in_bytes", "9223372036854771712\n");
    write_file("fs/memory.stat", "cache 1\nhierarchical_memory_limit 800000\ntotal_cache 300000\n"
                                 "total_rss 100000\ntotal_shmem 50000\n");
    write_file("fs/memory.oom_control", "oom_kill_disable 1\nunder_oom 0\noom_kill 3\n");
    mt_host_sample sample = take_sample();
    cr_assert(sample.limit == 800000 && sample.room == 650000 && sample.oom_kills == 3);
    cr_assert(sample.page_cache == 250000);
}

Test(cgroup, the_machine_stands_in_for_none) {
    mt_host_sample sample = take_sample();
    cr_assert_str_empty(found.own);
    cr_assert_eq(sample.limit, (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize());
}

/* As gVisor has it. */
Test(cgroup, a_limit_is_found_without_statistics) {
    write_file("cgroup", "6:memory:/job\n");
    write_file("mountinfo", "2 0 0:2 / fs rw - cgroup none rw,memory\n");
    write_file("fs/job/memory.limit_in_bytes", "800000\n");
    write_file("fs/job/memory.usage_in_bytes", "0\n");
    mt_host_sample sample = take_sample();
    cr_assert_str_eq(found.own, "fs/job");
    cr_assert(sample.limit == 800000 && sample.room == 800000);
}
