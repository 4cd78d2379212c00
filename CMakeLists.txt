cmake_minimum_required(VERSION 3.18)
project(memtrace VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
option(MEMTRACE_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 $<$<BOOL:${MEMTRACE_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE MEMTRACE_VERSION="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

include(cmake/Dependencies.cmake)
include(cmake/Embed.cmake)

add_subdirectory(trace)
add_subdirectory(cupti)
add_subdirectory(interpose)
add_subdirectory(report)
add_subdirectory(vgpu)
add_subdirectory(tools)
add_subdirectory(tests)
