# Apart from main.c, so that the unit tests and the fuzzer can link it.
add_folder_library(subcommands main.c)
target_link_libraries(subcommands PUBLIC report vgpu_cards PRIVATE cupti_subscriber ${JANSSON_LIBRARY} ${CMAKE_DL_LIBS})
target_link_libraries(subcommands PRIVATE ${NCURSES_LIBRARY} ${TINFO_LIBRARY})

add_executable(memtrace main.c)
target_link_libraries(memtrace PRIVATE subcommands)
install(TARGETS memtrace DESTINATION bin)

configure_file(doctor/self_test.py ${PROJECT_BINARY_DIR}/lib/memtrace/self_test.py COPYONLY)
install(FILES doctor/self_test.py DESTINATION lib/memtrace)
foreach(name __main__.py download_cache.py pretended_pushes.py upstream.py)
  configure_file(sandbox/hub_gateway/${name} ${PROJECT_BINARY_DIR}/lib/memtrace/hub_gateway/${name} COPYONLY)
  install(FILES sandbox/hub_gateway/${name} DESTINATION lib/memtrace/hub_gateway)
endforeach()

# The command writes these from the tables that it parses by, so that they cannot differ from it.
set(share ${PROJECT_BINARY_DIR}/share)
file(MAKE_DIRECTORY ${share}/man/man1 ${share}/bash-completion/completions)
write_licences(${share}/doc/memtrace/copyright)
add_custom_command(TARGET memtrace POST_BUILD
  COMMAND memtrace --man-page > ${share}/man/man1/memtrace.1
  COMMAND memtrace --bash-completion > ${share}/bash-completion/completions/memtrace
  VERBATIM)
if(SKBUILD)
  install(DIRECTORY ${share} DESTINATION ${SKBUILD_DATA_DIR})
else()
  install(DIRECTORY ${share} DESTINATION .)
endif()
