set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(inject programs/inject.c)
target_link_libraries(inject PRIVATE subcommands)

add_library(no_destructors MODULE programs/no_destructors.c)
set_target_properties(no_destructors PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} C_VISIBILITY_PRESET default)
target_link_libraries(no_destructors PRIVATE ${CMAKE_DL_LIBS})

add_library(exec_in_qemu MODULE programs/exec_in_qemu.c)
set_target_properties(exec_in_qemu PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR} C_VISIBILITY_PRESET default)

add_executable(recorder_threads programs/recorder_threads.c)
target_link_libraries(recorder_threads PRIVATE recording report)

# Other builds only compile them, so that the linters know how.
foreach(name report_fuzzer snapshot_fuzzer)
  add_library(${name}_target OBJECT fuzz/${name}.c)
  if(MEMTRACE_SANITIZE MATCHES fuzzer)
    add_executable(${name} $<TARGET_OBJECTS:${name}_target>)
    target_link_libraries(${name} PRIVATE subcommands)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  endif()
endforeach()

find_library(CRITERION_LIBRARY criterion)
if(NOT CRITERION_LIBRARY)
  return()
endif()

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.c)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE subcommands cupti_subscriber recording ${CRITERION_LIBRARY})
set_target_properties(unit_tests PROPERTIES ENABLE_EXPORTS ON)
