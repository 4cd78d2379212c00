#include "tests/unit/made_up_job.h"

#include "tests/unit/scratch.h"

#include <string.h>

enum { UPDATE_NAME = 1 };
enum { BETWEEN = 1, FORWARD, EVALUATING, BACKWARD };

static void emit(made_up_job *job, mt_record record) {
    record.time = job->time += next_random() % 9;
    job->sink(&record);
}

static void mark(made_up_job *job, mt_mark kind) {
    emit(job, (mt_record){MT_MARK, .mark = {kind}});
}

static void allocate(made_up_job *job, uint64_t context, bool is_leaked) {
    uint64_t size = (1 + next_random() % (is_leaked ? 2 : 64)) * 512, address = job->next_address += 1 << 16;
    job->allocations++;
    job->allocated += size;
    if (job->allocated > job->peak) {
        job->peak = job->allocated;
        job->reserved = job->peak / (1 << 20) * (1 << 20) + (1 << 20);
        emit(job, (mt_record){MT_RESERVED, .reserved = {0, job->reserved}});
    }
    emit(job, (mt_record){MT_BLOCK_ALLOC, .alloc = {address, size, .context = context}});
    if (!is_leaked)
        job->blocks[job->count++] = (__typeof__(*job->blocks)){address, size};
}

static void free_one(made_up_job *job) {
    size_t index = next_random() % job->count;
    emit(job, (mt_record){MT_BLOCK_FREE, .free.address = job->blocks[index].address});
    job->allocated -= job->blocks[index].size;
    job->blocks[index] = job->blocks[--job->count];
}

static void work(made_up_job *job, uint64_t context) {
    for (uint64_t left = 1 + next_random() % job->longest_phase; left > 0; left--) {
        allocate(job, context, false);
        while (job->count > next_random() % 400)
            free_one(job);
    }
    if (context != BETWEEN && job->ooms < MOST_OOMS && next_random() % job->steps < 6) {
        emit(job, (mt_record){MT_OOM, .oom = {1 << 30, .context = context}});
        job->oom_steps[job->ooms++] = job->step;
        allocate(job, context, false);
    }
}

static void update_range(made_up_job *job, mt_record_type type) {
    emit(job, (mt_record){type, .range = {UPDATE_NAME, .thread = 1}});
}

static void update(made_up_job *job, uint64_t context) {
    update_range(job, MT_RANGE_BEGIN);
    work(job, context);
    update_range(job, MT_RANGE_END);
}

static void forward_and_backward(made_up_job *job) {
    mark(job, MT_MARK_MODULE_CALL);
    work(job, FORWARD);
    mark(job, MT_MARK_BACKWARD_BEGIN);
    work(job, BACKWARD);
    for (int hook = 0; hook < 2 && job->style == UPDATE_IN_BACKWARD; hook++)
        update(job, BACKWARD);
    mark(job, MT_MARK_BACKWARD_END);
}

static void take_step(made_up_job *job) {
    job_style style = job->style;
    if (style == NO_STEPS || style == INFERENCE) {
        if (style == INFERENCE)
            mark(job, MT_MARK_MODULE_CALL);
        work(job, style == INFERENCE ? EVALUATING : BETWEEN);
        return;
    }
    if (style == MICRO_BATCHES && job->step == job->steps / 2) { /* The peak, before the step's first work. */
        while (job->count < 1000)
            allocate(job, BETWEEN, false);
        while (job->count > 0)
            free_one(job);
    }
    if (style == CLOSURE)
        update_range(job, MT_RANGE_BEGIN);
    for (int batch = 0; batch < (style == MICRO_BATCHES || style == CLOSURE ? 3 : 1); batch++)
        forward_and_backward(job);
    if (style == CLOSURE)
        update_range(job, MT_RANGE_END);
    if (style == PLAIN_LOOP || style == MICRO_BATCHES || style == TWO_OPTIMIZERS)
        update(job, BETWEEN);
    if (style == TWO_OPTIMIZERS)
        update(job, BETWEEN);
}

static void define(made_up_job *job) {
    const char *name = MT_RANGE_OPTIMIZER_PREFIX "SGD.step";
    job->sink(&(mt_record){MT_STRING, .string = {name, strlen(name)}});
    job->sink(&(mt_record){.type = MT_MODULE});
    const uint64_t flags[] = {MT_CONTEXT_GRAD_ENABLED, MT_CONTEXT_GRAD_ENABLED, 0, MT_CONTEXT_IN_BACKWARD};
    for (uint64_t id = BETWEEN; id <= BACKWARD; id++)
        job->sink(
            &(mt_record){MT_CONTEXT, .context = {.flags = MT_CONTEXT_ALLOCATOR | flags[id - BETWEEN],
                                                 .outermost_module = id == FORWARD || id == EVALUATING}});
}

void run_made_up_job(made_up_job *job) {
    define(job);
    work(job, BETWEEN);
    for (job->step = 1; job->step <= job->steps; job->step++) {
        take_step(job);
        if (next_random() % job->steps < 50)
            allocate(job, job->style == INFERENCE ? EVALUATING : BETWEEN, true);
    }
    emit(job, (mt_record){.type = MT_END});
}
