add_library(trace_format STATIC
  attempt.c cgroup.c chunks.c codec.c command.c control.c kernel_text.c launchers.c notes.c process.c rank_list.c
  run_folder.c sandbox_mark.c size.c stamps.c words.c)

add_library(trace_writer STATIC
  disk.c handover.c writer.c
  abridge/abridge.c abridge/draft.c abridge/gauges.c abridge/plan.c abridge/source.c abridge/walk.c)
target_link_libraries(trace_writer PUBLIC trace_format Threads::Threads)

add_library(trace_reader STATIC copy.c reader.c)
target_link_libraries(trace_reader PUBLIC trace_writer)
