set(CMAKE_AUTOMOC ON)
opscope_layer(views)
target_link_libraries(opscope_views PUBLIC opscope_profiler Qt6::Widgets)
