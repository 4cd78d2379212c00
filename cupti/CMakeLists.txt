add_library(cupti_subscriber STATIC array_size.c driver_calls.c library.c subscriber.c)
target_link_libraries(cupti_subscriber PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
