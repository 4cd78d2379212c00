add_folder_library(base)
target_link_libraries(base PUBLIC Threads::Threads)
