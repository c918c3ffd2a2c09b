file(GLOB unit_sources CONFIGURE_DEPENDS common/*.cpp engine/*.cpp storage/*.cpp profiler/*.cpp)
add_executable(unit_tests)
opscope_batches(unit_tests FILES ${unit_sources} ALONE timeline_test)
target_link_libraries(unit_tests PRIVATE opscope_profiler SQLiteCpp SQLite::SQLite3 hwy::hwy
                                         GTest::gmock GTest::gtest_main)
set_source_files_properties(storage/timeline_test.cpp PROPERTIES
    COMPILE_DEFINITIONS OPSCOPE_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(unit_tests opscope)
add_custom_target(tests DEPENDS unit_tests)
add_custom_target(headless DEPENDS opscope)  # what that archive holds

if(OPSCOPE_GUI)
    file(GLOB window_sources CONFIGURE_DEPENDS views/*.cpp)
    add_executable(window_tests)
    opscope_batches(window_tests FILES ${window_sources})
    target_link_libraries(window_tests PRIVATE opscope_window Qt6::Test GTest::gtest)
    add_executable(timeline_benchmark benchmarks/timeline.cpp)
    target_link_libraries(timeline_benchmark PRIVATE opscope_window)
    add_dependencies(tests window_tests opscope-gui)
endif()

add_executable(overhead_benchmark benchmarks/overhead.cpp)
target_link_libraries(overhead_benchmark PRIVATE opscope_engine benchmark::benchmark)
add_executable(kernels_benchmark benchmarks/kernels.cpp)
target_link_libraries(kernels_benchmark PRIVATE opscope_profiler)

add_subdirectory(fuzz)

if(OPSCOPE_WITH_CUDA)
    add_subdirectory(cuda)
endif()
