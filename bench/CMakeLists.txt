set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_executable(repeat_step repeat_step.c)
target_link_libraries(repeat_step PRIVATE report)

add_library(idle_c10 SHARED idle_c10.c)
set_target_properties(idle_c10 PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(name holds threads)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE -Wl,--no-as-needed idle_c10 Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
