find_package(Threads REQUIRED)

function(require_header variable header package)
  find_path(${variable} ${header})
  if(NOT ${variable})
    message(FATAL_ERROR "${header} is missing. Install ${package}, or run scripts/build, which installs everything. "
                        "docs/install.md has the whole list, and a way that needs no root.")
  endif()
  include_directories(SYSTEM ${${variable}})
endfunction()

require_header(XXHASH_INCLUDE xxhash.h libxxhash-dev)
require_header(ZSTD_INCLUDE zstd.h libzstd-dev)
require_header(JANSSON_INCLUDE jansson.h libjansson-dev)
require_header(LIBDW_INCLUDE elfutils/libdwfl.h libdw-dev)
require_header(NCURSES_INCLUDE curses.h libncurses-dev)
find_library(ZSTD_LIBRARY libzstd.a REQUIRED) # static, so that libmemtrace.so needs only libc
find_library(JANSSON_LIBRARY jansson REQUIRED)
find_library(LIBDW_LIBRARY dw REQUIRED)
find_library(NCURSES_LIBRARY ncursesw REQUIRED)
find_library(TINFO_LIBRARY NAMES tinfow tinfo ncursesw NAMES_PER_DIR REQUIRED) # where ncurses is split in two
find_library(LIBSTDCXX_LIBRARY libstdc++.so.6 REQUIRED) # for its demangler
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  require_header(LIBUNWIND_INCLUDE libunwind.h libunwind-dev)
  find_library(LIBUNWIND_LIBRARY unwind REQUIRED)
endif()

# Only the virtual GPU needs CUDA, and only its headers, from release 12 or 13.
if(SKBUILD) # NVIDIA's wheels, which pyproject.toml asks for, are in a folder of Python's.
  set(wheel_headers ${CMAKE_PREFIX_PATH} ${CMAKE_SYSTEM_PREFIX_PATH})
  list(TRANSFORM wheel_headers APPEND /nvidia/cu13)
endif()
find_path(CUDA_INCLUDE cuda_runtime_api.h
  HINTS ${wheel_headers} ENV CUDA_HOME ENV CUDA_PATH /usr/local/cuda PATH_SUFFIXES include
  DOC "The folder that holds CUDA's headers")
