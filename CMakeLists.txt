cmake_minimum_required(VERSION 3.18)
project(memtrace VERSION 0.1.0 DESCRIPTION "A memory profiler for GPU training" LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
option(MEMTRACE_WERROR "Treat compiler warnings as errors" OFF)
set(MEMTRACE_SANITIZE "" CACHE STRING "A value for -fsanitize, for the C tests and the fuzzer")

# Of the folders in each arch/, only this processor's is built.
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|aarch64)$")
  message(FATAL_ERROR "memtrace runs on x86_64 and aarch64, and this is ${CMAKE_SYSTEM_PROCESSOR}.")
endif()
set(OTHER_PROCESSOR x86_64 aarch64)
list(REMOVE_ITEM OTHER_PROCESSOR ${CMAKE_SYSTEM_PROCESSOR})

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON) # for dependencies in a prefix of the user's, such as conda's
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 $<$<BOOL:${MEMTRACE_WERROR}>:-Werror>)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  add_compile_options(-fsigned-char) # so that text is handled as on x86-64
endif()
add_compile_definitions(_GNU_SOURCE MEMTRACE_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})
if(MEMTRACE_SANITIZE)
  add_compile_options(-fsanitize=${MEMTRACE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1)
  # The end of an empty list is NULL + 0, which clang calls an overflow and the next C standard allows.
  add_compile_options(-fno-sanitize=pointer-overflow)
  add_link_options(-fsanitize=${MEMTRACE_SANITIZE})
endif()

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)
include(cmake/Licences.cmake)

# A static library of all the C in this folder, but for any files named. Only the objects that are used get linked.
function(add_folder_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
  list(REMOVE_ITEM sources "" ${ARGN})
  list(FILTER sources EXCLUDE REGEX "arch/${OTHER_PROCESSOR}/")
  add_library(${name} STATIC ${sources})
endfunction()

add_subdirectory(base)
add_subdirectory(trace)
add_subdirectory(cupti)
add_subdirectory(preload)
add_subdirectory(interpose)
add_subdirectory(report)
add_subdirectory(vgpu)
add_subdirectory(tools)
if(NOT SKBUILD)
  add_subdirectory(python)
  add_subdirectory(tests)
  add_subdirectory(bench)
  include(cmake/Debian.cmake)
endif()
