set(CMAKE_AUTOMOC ON)
set(CMAKE_AUTORCC ON)
opscope_layer(views)
target_sources(opscope_views PRIVATE ${PROJECT_SOURCE_DIR}/resources/icons/icons.qrc)
target_link_libraries(opscope_views PUBLIC opscope_profiler Qt6::Widgets PRIVATE Qt6::Svg)
# The time goes in Qt's own code, and more optimisation would only lengthen the build.
target_compile_options(opscope_views PUBLIC $<$<CONFIG:Release>:-O1>)

# Only a first guess: the window looks on the PATH where this is not there.
find_program(DOT_PROGRAM dot)
set_source_files_properties(graph/layout.cpp PROPERTIES COMPILE_DEFINITIONS
                            OPSCOPE_DOT="${DOT_PROGRAM}")
