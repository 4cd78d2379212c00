add_folder_library(cupti_subscriber)
target_link_libraries(cupti_subscriber PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
