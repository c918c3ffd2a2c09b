opscope_layer(profiler)
target_link_libraries(opscope_profiler PUBLIC opscope_engine opscope_storage Threads::Threads)
target_include_directories(opscope_profiler SYSTEM PRIVATE ${BOOST_MATH_INCLUDE_DIR})
target_compile_definitions(opscope_profiler PUBLIC OPSCOPE_VERSION="${PROJECT_VERSION}")
