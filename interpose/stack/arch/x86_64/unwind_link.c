/* A library that only depends on libunwind. Packaging tools see that, as they do not see a dlopen, and so
 * a wheel carries its own copy. */
extern const char mt_unwind_link;
const char mt_unwind_link;
