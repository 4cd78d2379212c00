add_library(injection STATIC attach/injection.c attach/process.c attach/remote_libc.c attach/signal_frame.c)
target_link_libraries(injection PUBLIC report)

# Apart from main.c, so that the unit tests and the fuzzer can link them.
add_library(subcommands STATIC
  arguments.c attach.c check.c diff.c doctor.c export.c fit.c help.c launch.c output.c page.c preload_path.c reading.c
  report.c run.c size.c spelling.c steps.c subcommands.c vgpu.c virtual_machine.c
  doctor/assumptions.c doctor/checklist.c doctor/machine.c doctor/self_test.c doctor/trial.c
  attach/connection.c attach/destination.c attach/discovery.c attach/reach.c attach/watch.c
  fit/dry_run.c fit/supervision.c
  sandbox/command_watch.c sandbox/connections.c sandbox/discards.c sandbox/file_calls.c sandbox/guardian.c sandbox/hub.c
  sandbox/landlock.c sandbox/layers.c sandbox/likely_paths.c sandbox/members.c sandbox/namespaces.c sandbox/notes.c
  sandbox/places.c sandbox/sandbox.c sandbox/scratch.c sandbox/service.c sandbox/sockets.c sandbox/traps.c)
target_link_libraries(subcommands PUBLIC injection trace_writer vgpu_cards PRIVATE cupti_subscriber ${JANSSON_LIBRARY} ${CMAKE_DL_LIBS})

add_executable(memtrace main.c)
target_link_libraries(memtrace PRIVATE subcommands)
install(TARGETS memtrace DESTINATION bin)

configure_file(doctor/patient.py ${PROJECT_BINARY_DIR}/lib/memtrace/patient.py COPYONLY)
install(FILES doctor/patient.py DESTINATION lib/memtrace)
foreach(name __main__.py download_cache.py pretended_pushes.py upstream.py)
  configure_file(sandbox/hub_gateway/${name} ${PROJECT_BINARY_DIR}/lib/memtrace/hub_gateway/${name} COPYONLY)
  install(FILES sandbox/hub_gateway/${name} DESTINATION lib/memtrace/hub_gateway)
endforeach()

# The command writes these from the tables that it parses by, so that they cannot differ from it.
set(share ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${share}/man/man1 ${share}/bash-completion/completions)
add_custom_command(TARGET memtrace POST_BUILD
  COMMAND memtrace --man-page > ${share}/man/man1/memtrace.1
  COMMAND memtrace --bash-completion > ${share}/bash-completion/completions/memtrace
  VERBATIM)
if(SKBUILD)
  install(DIRECTORY ${share} DESTINATION ${SKBUILD_DATA_DIR})
else()
  install(DIRECTORY ${share} DESTINATION .)
endif()
