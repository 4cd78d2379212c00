# Writes the notices and licences of the two libraries that are compiled in, under the name that Debian expects.
# scripts/add_licences.py adds those of the libraries that a wheel carries.

function(read_version variable header macro)
  file(STRINGS ${header} lines REGEX "^#define ${macro}_VERSION_(MAJOR|MINOR|RELEASE) ")
  string(REGEX MATCHALL "[0-9]+" numbers "${lines}")
  list(JOIN numbers . version)
  set(${variable} ${version} PARENT_SCOPE)
endfunction()

function(write_licences path)
  read_version(zstd_version ${ZSTD_INCLUDE}/zstd.h ZSTD)
  read_version(xxhash_version ${XXHASH_INCLUDE}/xxhash.h XXH)

  # xxhash.h begins with its licence. zstd.h only refers to one, which not every system installs.
  file(READ ${PROJECT_SOURCE_DIR}/cmake/zstd-licence.txt zstd_text)
  file(READ ${XXHASH_INCLUDE}/xxhash.h xxhash_head LIMIT 4096)
  string(REGEX MATCH "Copyright.*SUCH DAMAGE\\." xxhash_text "${xxhash_head}")
  string(REGEX REPLACE "\n \\* ?" "\n" xxhash_text "${xxhash_text}")
  if(NOT xxhash_text)
    message(FATAL_ERROR "${XXHASH_INCLUDE}/xxhash.h has no licence at its head. Install the header as xxHash released it.")
  endif()
  configure_file(${PROJECT_SOURCE_DIR}/cmake/copyright.in ${path} @ONLY)
endfunction()
