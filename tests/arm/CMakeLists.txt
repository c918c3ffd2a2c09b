# The project's own kernels and their tests alone, for a cross compiler. `run` uses it.
cmake_minimum_required(VERSION 3.25)
project(opscope_arm_kernels CXX)
set(CMAKE_CXX_STANDARD 20)
cmake_path(SET root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

find_package(OpenMP REQUIRED)
file(GLOB loops CONFIGURE_DEPENDS ${root}engine/cpu/simd/*.cpp)
file(GLOB core CONFIGURE_DEPENDS ${root}engine/core/*.cpp)
set(kernels backend choice kernel own checks/verdicts elementwise/activation convolutions/depthwise
    convolutions/depthwise_lines convolutions/winograd products/blocks products/dot_tiles
    products/integer_tiles products/tiled_product)
list(TRANSFORM kernels REPLACE ".+" "${root}engine/cpu/\\0.cpp")
set(tests narrow_kernels own_kernels simd)
list(TRANSFORM tests REPLACE ".+" "${root}tests/engine/\\0_test.cpp")

add_executable(kernel_tests ${loops} ${core} ${kernels} ${tests} ${root}engine/graph/derived.cpp
    ${root}common/text.cpp ${root}common/letter_case.cpp)
# Highway includes each file of loops again, so those stay out of the batches.
set_target_properties(kernel_tests PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(group IN ITEMS core kernels tests)
    set_source_files_properties(${${group}} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_source_files_properties(${root}engine/cpu/simd/endings.cpp ${root}engine/cpu/simd/levels.cpp
    PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
target_include_directories(kernel_tests PRIVATE ${root})
target_compile_definitions(kernel_tests PRIVATE
    "HWY_DISABLED_TARGETS=(~(HWY_NEON|HWY_EMU128|HWY_SCALAR))")
# What these files mention of the rest of the engine is never called, and so is never linked.
target_compile_options(kernel_tests PRIVATE -O1 -fno-math-errno -ffunction-sections -fdata-sections
    -Wno-subobject-linkage)
target_link_options(kernel_tests PRIVATE -Wl,--gc-sections)
target_link_libraries(kernel_tests PRIVATE OpenMP::OpenMP_CXX gmock gtest_main gtest fmt hwy hwloc
    utf8proc)
