# Apart, so that the unit tests can link it without the hooks.
add_library(recording STATIC
  core/backlog.c core/bus_errors.c core/cache.c core/cap.c core/definitions.c core/flusher.c core/fork_gate.c core/journal.c
  core/message.c core/recorder.c core/relocations.c core/summary.c cuda/ledger.c host/tree.c host/usage.c stack/fingerprint.c stack/pipeless.c
  stack/unwinder.c)
target_link_libraries(recording PUBLIC trace Threads::Threads ${CMAKE_DL_LIBS})

add_library(memtrace_preload SHARED
  context.c
  attach/descriptor.c attach/imports.c attach/listener.c attach/older.c attach/recording.c attach/socket_file.c
  core/ending.c core/exceptions.c core/fork.c core/life_cycle.c core/loader.c core/rank.c core/ranges.c
  core/signal_hooks.c core/trace_file.c core/unloading.c core/worker_traces.c
  cuda/calls.c cuda/driver.c cuda/hooks.c cuda/injection.c cuda/nvml.c cuda/nvtx.c cuda/pools.c cuda/sampler.c
  host/blocks.c host/heap.c host/mappings.c host/pinned.c host/sampler.c host/settings.c host/tensors.c
  stack/native.c stack/python.c stack/python_api.c stack/python_layouts.c
  torch/allocator.c torch/backward.c torch/callback_lock.c torch/helper.c torch/known_functions.c torch/library.c
  torch/modules.c torch/ranges.c torch/release.c torch/safe_points.c torch/shapes.c torch/tensor_facts.c torch/walk_budget.c
  torch/labels/frameworks.c torch/labels/gradients.c torch/labels/heap.c torch/labels/labeller.c
  torch/labels/models.c torch/labels/objects.c torch/labels/registry.c torch/labels/snapshot.c torch/labels/tensors.c
  torch/labels/walk.c)
set_target_properties(memtrace_preload PROPERTIES OUTPUT_NAME memtrace)
target_link_libraries(memtrace_preload PRIVATE cupti_subscriber preload_watch recording)
# -fexceptions runs our clean-ups when PyTorch throws through a hook. The library leaves callbacks behind
# in the job, so it must never be unloaded. The older kind of hash table counts our hooks for attach/imports.c.
target_compile_options(memtrace_preload PRIVATE -fexceptions)
target_link_options(memtrace_preload PRIVATE -Wl,-z,defs -Wl,-z,nodelete -Wl,--as-needed -Wl,--hash-style=both)

add_library(unwind_link SHARED stack/unwind_link.c)
target_link_libraries(unwind_link PRIVATE -Wl,--no-as-needed ${LIBUNWIND_LIBRARY})
set_target_properties(unwind_link PROPERTIES
  OUTPUT_NAME memtrace-unwind LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/memtrace)

install(TARGETS memtrace_preload DESTINATION lib)
install(TARGETS unwind_link DESTINATION lib/memtrace)
