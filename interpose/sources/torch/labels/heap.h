/* Finds instances among the objects that Python's garbage collector tracks, by reading the collector's lists.
 *
 * gc.get_objects() would write to every object, which copies each page that a forked worker shares, and would
 * cost as much as the heap is large each time. Here nothing is written, and an object is looked at once,
 * while it is young. Everything needs the GIL. */
#pragma once

#include "interpose/sources/torch/labels/objects.h"

/* Call first. False if the lists are not laid out as expected. */
bool mt_find_heap(void);

/* Adds the instances of these classes that were made since the last call, oldest first. Call it also before
 * each collection, after which they are no longer young. */
void mt_find_young_instances(const mt_objects *classes, mt_objects *found);

/* Adds those that the young ones leave out: what is older than the first call or than mt_forget_heap, and
 * what gc.freeze() took. Of a very long list it reads only both ends. Returns how many objects it read. */
size_t mt_find_missed_instances(const mt_objects *classes, mt_objects *found);

/* Calls back with each object, newest first, until the result is false. Returns whether it got through all.
 */
bool mt_visit_heap(bool (*visit)(PyObject *object, void *argument), void *argument);

/* Makes the next search read the whole heap, after collections that we did not see. Needs no GIL. */
void mt_forget_heap(void);

/* Between these, new objects start no collection, which would run the job's finalisers, and they do not count
 * towards the next. Unlike gc.disable(), the job's threads can neither see nor undo this. Pauses nest. */
void mt_pause_collector(void);
void mt_resume_collector(void);
