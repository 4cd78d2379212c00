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

# Makes libFILE from the sources that match the patterns, and links it to `uses`.
function(add_vgpu_library target file uses)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  add_library(${target} SHARED ${sources})
  target_include_directories(${target} SYSTEM PRIVATE ${CUDA_INCLUDE} ${CUPTI_INCLUDE})
  target_link_libraries(${target} PRIVATE base ${CMAKE_DL_LIBS} ${uses})
  # As in NVIDIA's libraries, calls within one library cannot be interposed.
  target_link_options(${target} PRIVATE -Wl,-Bsymbolic-functions -Wl,-z,defs)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${file} SUFFIX ""
    INSTALL_RPATH $ORIGIN BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} DESTINATION lib/memtrace)
endfunction()

# The driver and NVML carry NVIDIA's sonames, so that dlopen finds them and never the real ones.
add_vgpu_library(vgpu_driver cuda.so.1 vgpu_cards driver/*.c)
refuse_the_rest(vgpu_driver cuda.h "cu[A-Z]" vgpu_refuse_driver_call)

add_vgpu_library(vgpu_nvml nvidia-ml.so.1 vgpu_driver nvml/*.c)

add_vgpu_library(vgpu_cupti cupti-vgpu.so vgpu_driver cupti/*.c)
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
add_vgpu_library(vgpu_nccl nccl-vgpu.so "vgpu_driver;rt"
  libraries/nccl_*.c libraries/exchange.c libraries/static_runtime.c)

add_vgpu_library(vgpu_cublas cublas-vgpu.so vgpu_driver libraries/cublas*.c libraries/static_runtime.c)
refuse_the_rest(vgpu_cublas cublas_api.h "cublas[A-Z]" vgpu_refuse_cublas_call)
refuse_the_rest(vgpu_cublas cublasLt.h "cublasLt[A-Z]" vgpu_refuse_cublas_call)

add_vgpu_library(vgpu_runtime memtrace-vgpu.so "vgpu_driver;preload_watch"
  runtime/*.c libraries/cudnn*.c libraries/cufft.c libraries/cusolver.c libraries/cusparse.c libraries/unsupported.c)
refuse_the_rest(vgpu_runtime cuda_runtime_api.h "cuda[A-Z]" vgpu_refuse_runtime_call)
# The build does not need these headers, but with them it covers what programs other than PyTorch may call.
foreach(header cufft.h cufftXt.h cusolverDn.h cusparse.h)
  string(REGEX MATCH "^[a-z]+" library ${header})
  if(EXISTS ${CUDA_INCLUDE}/${header})
    refuse_the_rest(vgpu_runtime ${header} "${library}[A-Z]" vgpu_refuse_${library}_call)
  endif()
endforeach()

# Not part of the GPU: it makes the sandbox easier for a job to live in.
add_vgpu_library(vgpu_sandbox memtrace-sandbox.so "" sandbox/*.c)
