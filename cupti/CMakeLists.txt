add_folder_library(cupti_subscriber)
target_link_libraries(cupti_subscriber PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64) # As for MT_THREAD_LOCAL, in interpose/arch/.
  target_compile_options(cupti_subscriber PRIVATE -ftls-model=initial-exec)
endif()
