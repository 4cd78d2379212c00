/* A descriptor that we keep inside a job, which may close it and be given its number for something else. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

typedef struct {
    int number; /* 0 for none */
    dev_t device;
    ino_t inode;
} mt_descriptor;

/* Takes the descriptor over, and moves it to a high number, so that the job gets the numbers it expects. */
mt_descriptor mt_keep_descriptor(int number);

/* -1 if the job has closed or replaced the descriptor. */
int mt_descriptor_number(const mt_descriptor *kept);

void mt_close_descriptor(mt_descriptor *kept);
