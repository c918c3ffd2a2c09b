# The CUDA library's own sources, built for the host against the emulator and the doubles. It is a
# test's tool, and is never installed.
file(GLOB doubles CONFIGURE_DEPENDS double/*.cpp)
add_library(opscope-cuda-double MODULE ${OPSCOPE_CUDA_SOURCES} ${doubles})
set(kernels ${OPSCOPE_CUDA_SOURCES})
list(FILTER kernels INCLUDE REGEX "\\.cu$")
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX
    COMPILE_OPTIONS "-include;tests/cuda/double/emulator.h;-Wno-unknown-pragmas")
set_target_properties(opscope-cuda-double PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib CXX_VISIBILITY_PRESET hidden)
target_include_directories(opscope-cuda-double PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(opscope-cuda-double PRIVATE $<IF:$<CONFIG:Release>,-O2,-O1>
                       -fno-strict-aliasing -ffp-contract=off -fopenmp-simd)
target_link_libraries(opscope-cuda-double PRIVATE CUDA::cupti cuDNN ${CMAKE_DL_LIBS})
target_link_options(opscope-cuda-double PRIVATE
                    LINKER:-Bsymbolic,--allow-shlib-undefined,--wrap=dlopen,--wrap=dlsym)

file(GLOB checks CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/gpu/*.cpp)
add_executable(gpu_check ${PROJECT_SOURCE_DIR}/engine/cpu/elementwise/activation.cpp
                         ${OPSCOPE_CUDA_SHARED_SOURCES})
opscope_batches(gpu_check FILES ${checks})
target_include_directories(gpu_check PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(gpu_check PRIVATE -O1)
target_link_libraries(gpu_check PRIVATE ${CMAKE_DL_LIBS})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(cuda_tests ${PROJECT_SOURCE_DIR}/profiler/cupti/api.cpp
                          ${PROJECT_SOURCE_DIR}/profiler/cupti/records.cpp)
opscope_batches(cuda_tests FILES ${sources})
target_link_libraries(cuda_tests PRIVATE opscope_engine CUDA::cupti GTest::gmock GTest::gtest_main)
add_dependencies(tests opscope-cuda-double gpu_check cuda_tests)
if(TARGET opscope-cuda)
    add_dependencies(tests opscope-cuda)
    add_dependencies(headless opscope-cuda gpu_check)
endif()
