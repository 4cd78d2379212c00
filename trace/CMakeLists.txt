add_folder_library(trace)
target_link_libraries(trace PUBLIC base)
