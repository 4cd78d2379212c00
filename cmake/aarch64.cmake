# A toolchain file: builds for aarch64 with Debian's cross-compiler, against the arm64 packages that are unpacked
# in $MEMTRACE_SYSROOT. scripts/aarch64.sh sets that up.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(CMAKE_SYSROOT $ENV{MEMTRACE_SYSROOT})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64-static -L ${CMAKE_SYSROOT})
# Signed return addresses, as Ubuntu and Fedora build.
set(CMAKE_C_FLAGS_INIT -mbranch-protection=standard)
set(CMAKE_EXE_LINKER_FLAGS_INIT
  -Wl,-rpath-link,${CMAKE_SYSROOT}/lib/aarch64-linux-gnu:${CMAKE_SYSROOT}/usr/lib/aarch64-linux-gnu)
