# Linked into both libmemtrace.so and the virtual GPU's runtime, since a job may have either without the other.
add_library(preload_watch OBJECT hooks.c watch.c)
