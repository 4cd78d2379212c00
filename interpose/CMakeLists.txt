# Apart, so that the unit tests can link it without the hooks. These are objects, since nothing names a listener.
file(GLOB recording_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} runtime/*.c
  arch/${CMAKE_SYSTEM_PROCESSOR}/*.c stack/arch/${CMAKE_SYSTEM_PROCESSOR}/*.c)
list(REMOVE_ITEM recording_sources runtime/exceptions.c runtime/signal_hooks.c stack/arch/x86_64/unwind_link.c)
list(APPEND recording_sources control/size_limit.c sources/host/tree.c sources/host/usage.c stack/fingerprint.c)
add_library(recording OBJECT ${recording_sources})
target_link_libraries(recording PUBLIC trace Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(REMOVE_ITEM sources ${recording_sources})
list(FILTER sources EXCLUDE REGEX "arch/")
add_library(memtrace_preload SHARED ${sources})
set_target_properties(memtrace_preload PROPERTIES OUTPUT_NAME memtrace)
target_link_libraries(memtrace_preload PRIVATE cupti_subscriber preload_watch recording)
# -fexceptions runs our clean-ups when PyTorch throws through a hook. The library leaves callbacks behind
# in the job, so it must never be unloaded. The older kind of hash table counts our hooks for control/attach/imports.c.
target_compile_options(memtrace_preload PRIVATE -fexceptions)
target_link_options(memtrace_preload PRIVATE -Wl,-z,defs -Wl,-z,nodelete -Wl,--as-needed -Wl,--hash-style=both
  -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hidden.map)

install(TARGETS memtrace_preload DESTINATION lib)

if(LIBUNWIND_LIBRARY)
  add_library(unwind_link SHARED stack/arch/x86_64/unwind_link.c)
  target_link_libraries(unwind_link PRIVATE -Wl,--no-as-needed ${LIBUNWIND_LIBRARY})
  set_target_properties(unwind_link PROPERTIES
    OUTPUT_NAME memtrace-unwind LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/memtrace)
  install(TARGETS unwind_link DESTINATION lib/memtrace)
endif()
