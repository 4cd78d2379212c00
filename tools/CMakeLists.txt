add_library(command_line STATIC arguments.c size.c)
target_link_libraries(command_line PUBLIC report)

add_executable(memtrace main.c diff.c export.c launch.c output.c page.c reading.c report.c run.c vgpu.c)
target_link_libraries(memtrace PRIVATE command_line vgpu_cards)
