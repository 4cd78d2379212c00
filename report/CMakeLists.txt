add_folder_library(report)
target_link_libraries(report PUBLIC trace PRIVATE m ${JANSSON_LIBRARY} ${LIBDW_LIBRARY} ${LIBSTDCXX_LIBRARY})
embed_page(report ${CMAKE_CURRENT_SOURCE_DIR}/render/html/page mt_page_template)
