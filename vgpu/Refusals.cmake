# Gives every function of a CUDA header a weak definition that fails by name. Our own definitions
# override them; without the rest, a call would fall into NVIDIA's library, which has no driver here.
function(refuse_the_rest target header prefix refuse)
  set(path ${CUDA_INCLUDE}/${header})
  if(NOT EXISTS ${path})
    set(path ${CUPTI_INCLUDE}/${header})
  endif()
  file(READ ${path} text)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  set(space "[ \t\r\n]")
  set(name "${prefix}[A-Za-z0-9_]+")

  # Functions that return a status. The others (versions, names) need no device.
  string(REGEX MATCHALL "(CUresult|CUptiResult|cudaError_t|cublasStatus_t)${space}+[A-Z]+API${space}+${name}" calls "${text}")
  list(TRANSFORM calls REPLACE ".*${space}" "")
  string(REGEX MATCHALL "define ${name} +(__CUDA[A-Z_]+\\()?${name}_v[0-9]" renamed "${text}")
  list(TRANSFORM renamed REPLACE ".*[ (]" "")
  list(APPEND calls ${renamed})
  list(FILTER calls EXCLUDE REGEX "_pt(sz|ds)$")

  # There is one kind of default stream here, so each per-thread variant is its plain twin, unless it raises
  # a callback of its own.
  string(REGEX MATCHALL "API_PT(SZ|DS)\\(${name}" per_thread "${text}")
  list(FILTER per_thread EXCLUDE REGEX "cuMem(Alloc|AllocFromPool|Free)Async$")
  list(REMOVE_DUPLICATES per_thread)
  set(aliases "")
  foreach(match IN LISTS per_thread)
    string(REGEX MATCH "API_(PT..)\\((.*)" _ "${match}")
    string(TOLOWER ${CMAKE_MATCH_1} suffix)
    string(APPEND aliases "${CMAKE_MATCH_2}_${suffix} = ${CMAKE_MATCH_2};\n")
    list(APPEND calls ${CMAKE_MATCH_2})
  endforeach()

  list(REMOVE_DUPLICATES calls)
  list(TRANSFORM calls REPLACE "(.+)" "VGPU_REFUSED(${refuse}, \\1)")
  list(JOIN calls "\n" stubs)
  set(stem ${CMAKE_CURRENT_BINARY_DIR}/refused_${header})
  file(CONFIGURE OUTPUT ${stem}.c CONTENT "#include \"vgpu/api.h\"\n${stubs}\n")
  target_sources(${target} PRIVATE ${stem}.c)
  if(aliases)
    file(CONFIGURE OUTPUT ${stem}.ld CONTENT "${aliases}")
    target_link_options(${target} PRIVATE ${stem}.ld)
  endif()
endfunction()
