set(CMAKE_AUTOMOC ON)
set(CMAKE_AUTORCC ON)
opscope_layer(views)
target_sources(opscope_views PRIVATE ${PROJECT_SOURCE_DIR}/resources/icons/icons.qrc)
target_link_libraries(opscope_views PUBLIC opscope_profiler Qt6::Widgets PRIVATE Qt6::Svg)

# Only a first guess: the window looks on the PATH where this is not there.
find_program(DOT_PROGRAM dot)
target_compile_definitions(opscope_views PRIVATE OPSCOPE_DOT="${DOT_PROGRAM}")
