# The package as the wheel lays it out, so that PYTHONPATH=build/python finds it.
set(package ${PROJECT_BINARY_DIR}/python/cuda_memtrace)
file(GLOB files CONFIGURE_DEPENDS cuda_memtrace/*.py cuda_memtrace/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(file ${files} ${PROJECT_BINARY_DIR}/bin ${PROJECT_BINARY_DIR}/lib)
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()
