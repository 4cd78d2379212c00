add_folder_library(trace)
target_link_libraries(trace PUBLIC base ${ZSTD_LIBRARY})
# Our copy of zstd is hidden, so that it and another in the same process never call each other.
target_link_options(trace INTERFACE -Wl,--exclude-libs,libzstd.a)
