add_library(vgpu_cards STATIC cards.c)

find_path(CUPTI_INCLUDE cupti.h HINTS ${CUDA_INCLUDE} ${CUDA_INCLUDE}/../extras/CUPTI/include NO_DEFAULT_PATH)
if(EXISTS ${CUDA_INCLUDE}/cublasLt.h AND CUPTI_INCLUDE)
  file(STRINGS ${CUDA_INCLUDE}/cuda_runtime_api.h is_new_enough REGEX "define CUDART_VERSION +1[2-9]")
endif()
if(NOT is_new_enough)
  message(WARNING "The virtual GPU is left out: the headers of CUDA 12 or later, with CUPTI's, were not found. "
                  "Set CUDA_INCLUDE, or run scripts/build, which fetches them.")
  return()
endif()

include(Refusals.cmake)

file(GLOB_RECURSE python_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/python python/*.py)
foreach(name IN LISTS python_files)
  configure_file(python/${name} ${PROJECT_BINARY_DIR}/lib/memtrace-vgpu/${name} COPYONLY)
endforeach()
install(DIRECTORY python/ DESTINATION lib/memtrace-vgpu FILES_MATCHING PATTERN *.py PATTERN __pycache__ EXCLUDE)

set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/memtrace)

function(add_vgpu_library target)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDA_INCLUDE} ${CUPTI_INCLUDE})
  target_link_libraries(${target} PRIVATE base ${CMAKE_DL_LIBS})
  # As in NVIDIA's libraries, calls within one library cannot be interposed.
  target_link_options(${target} PRIVATE -Wl,-Bsymbolic-functions -Wl,-z,defs)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} DESTINATION lib/memtrace)
endfunction()

# The driver and NVML carry NVIDIA's sonames, so that dlopen finds them and never the real ones.
add_vgpu_library(vgpu_driver
  driver/address_space.c driver/arrays.c driver/callbacks.c driver/contents.c driver/context.c driver/copy.c
  driver/device.c driver/entry_points.c driver/errors.c driver/execution.c driver/graphs.c driver/ipc.c
  driver/machine.c driver/memory.c driver/pools.c driver/virtual_memory.c)
target_link_libraries(vgpu_driver PRIVATE vgpu_cards)
set_target_properties(vgpu_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)
refuse_the_rest(vgpu_driver cuda.h "cu[A-Z]" vgpu_refuse_driver_call)

add_vgpu_library(vgpu_nvml nvml/nvml.c)
target_link_libraries(vgpu_nvml PRIVATE vgpu_driver)
set_target_properties(vgpu_nvml PROPERTIES OUTPUT_NAME nvidia-ml SUFFIX .so.1)

add_vgpu_library(vgpu_cupti cupti/activity.c cupti/callbacks.c)
target_link_libraries(vgpu_cupti PRIVATE vgpu_driver)
set_target_properties(vgpu_cupti PROPERTIES OUTPUT_NAME cupti-vgpu)
refuse_the_rest(vgpu_cupti cupti_activity.h "cupti[A-Z]" vgpu_refuse_cupti_call)
refuse_the_rest(vgpu_cupti cupti_callbacks.h "cupti[A-Z]" vgpu_refuse_cupti_call)

file(STRINGS ${CUPTI_INCLUDE}/cupti_driver_cbid.h driver_ids REGEX "^ *CUPTI_DRIVER_TRACE_CBID_cu")
file(STRINGS ${CUPTI_INCLUDE}/cupti_runtime_cbid.h runtime_ids REGEX "^ *CUPTI_RUNTIME_TRACE_CBID_cuda")
set(callback_ids ${driver_ids} ${runtime_ids})
list(TRANSFORM callback_ids REPLACE "^ *CUPTI_([A-Z]+)_TRACE_CBID_([A-Za-z0-9_]+).*" "CALLBACK(\\1, \\2)")
list(JOIN callback_ids "\n" callback_ids)
file(CONFIGURE OUTPUT callback_ids.def CONTENT "${callback_ids}\n")
target_include_directories(vgpu_cupti PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# Like NVIDIA's, these two stand on the driver alone, and their names show in the stacks of what they allocate.
add_vgpu_library(vgpu_nccl
  libraries/exchange.c libraries/nccl_buffers.c libraries/nccl_collectives.c libraries/nccl_communicators.c
  libraries/nccl_queue.c libraries/nccl_reduce.c libraries/static_runtime.c)
target_link_libraries(vgpu_nccl PRIVATE vgpu_driver rt)
set_target_properties(vgpu_nccl PROPERTIES OUTPUT_NAME nccl-vgpu)

add_vgpu_library(vgpu_cublas libraries/cublas.c libraries/static_runtime.c)
target_link_libraries(vgpu_cublas PRIVATE vgpu_driver)
set_target_properties(vgpu_cublas PROPERTIES OUTPUT_NAME cublas-vgpu)
refuse_the_rest(vgpu_cublas cublas_api.h "cublas[A-Z]" vgpu_refuse_cublas_call)
refuse_the_rest(vgpu_cublas cublasLt.h "cublasLt[A-Z]" vgpu_refuse_cublas_call)

add_vgpu_library(vgpu_runtime
  runtime/arrays.c runtime/device.c runtime/errors.c runtime/execution.c runtime/graphs.c runtime/memory.c
  runtime/pools.c runtime/properties.c libraries/cudnn.c libraries/unsupported.c)
target_link_libraries(vgpu_runtime PRIVATE vgpu_driver preload_watch)
set_target_properties(vgpu_runtime PROPERTIES OUTPUT_NAME memtrace-vgpu)
refuse_the_rest(vgpu_runtime cuda_runtime_api.h "cuda[A-Z]" vgpu_refuse_runtime_call)

# Not part of the GPU: it makes the sandbox easier for a job to live in.
add_vgpu_library(vgpu_sandbox sandbox/calls.c sandbox/large_files.c sandbox/notices.c sandbox/renames.c)
set_target_properties(vgpu_sandbox PROPERTIES OUTPUT_NAME memtrace-sandbox)
