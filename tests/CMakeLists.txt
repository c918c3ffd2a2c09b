file(GLOB unit_sources CONFIGURE_DEPENDS common/*.cpp engine/*.cpp storage/*.cpp profiler/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE opscope_profiler SQLiteCpp SQLite::SQLite3 hwy::hwy
                                         GTest::gmock GTest::gtest_main)
target_compile_options(unit_tests PRIVATE $<$<CONFIG:Release>:-O1>)
set_source_files_properties(storage/timeline_test.cpp PROPERTIES
    COMPILE_DEFINITIONS OPSCOPE_TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(unit_tests opscope)
add_custom_target(tests DEPENDS unit_tests)

if(OPSCOPE_GUI)
    add_executable(window_tests views/window_test.cpp views/window_test.h)
    set_target_properties(window_tests PROPERTIES AUTOMOC ON)
    target_link_libraries(window_tests PRIVATE opscope_window Qt6::Test)
    add_dependencies(tests window_tests opscope-gui)
endif()

add_executable(overhead_benchmark benchmarks/overhead.cpp)
target_link_libraries(overhead_benchmark PRIVATE opscope_engine benchmark::benchmark)
add_executable(kernels_benchmark benchmarks/kernels.cpp)
target_link_libraries(kernels_benchmark PRIVATE opscope_profiler)
