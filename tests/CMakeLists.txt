set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(inject programs/inject.c)
target_link_libraries(inject PRIVATE subcommands)

add_library(no_destructors MODULE programs/no_destructors.c)
set_target_properties(no_destructors PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} C_VISIBILITY_PRESET default)
target_link_libraries(no_destructors PRIVATE ${CMAKE_DL_LIBS})

add_executable(recorder_threads programs/recorder_threads.c)
target_link_libraries(recorder_threads PRIVATE recording report)

# Other builds only compile it, so that the linters know how.
add_library(fuzz_target OBJECT fuzz/report_fuzzer.c)
if(MEMTRACE_SANITIZE MATCHES fuzzer)
  add_executable(report_fuzzer $<TARGET_OBJECTS:fuzz_target>)
  target_link_libraries(report_fuzzer PRIVATE subcommands)
  target_link_options(report_fuzzer PRIVATE -fsanitize=fuzzer)
endif()

find_library(CRITERION_LIBRARY criterion)
if(NOT CRITERION_LIBRARY)
  return()
endif()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE subcommands cupti_subscriber recording ${CRITERION_LIBRARY})
