# A project of its own, for `check`: the CUDA library and its checker, and nothing else of Opscope.
cmake_minimum_required(VERSION 3.22)
project(opscope_gpu_check LANGUAGES CXX)

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_STANDARD 20)
include(../../cmake/Cuda.cmake)
if(NOT OPSCOPE_WITH_CUDA)
    message(FATAL_ERROR "This needs the CUDA Toolkit 13 with CUPTI, and cuDNN 9. "
                        "-DCUDAToolkit_ROOT and -DCUDNN_ROOT say where they are.")
endif()
find_program(COMPUTE_SANITIZER compute-sanitizer HINTS ${CUDAToolkit_BIN_DIR})

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(gpu_check ${sources} ${OPSCOPE_ROOT}/engine/cpu/elementwise/activation.cpp
               ${OPSCOPE_CUDA_SHARED_SOURCES})
target_include_directories(gpu_check PRIVATE ${OPSCOPE_ROOT})
target_link_libraries(gpu_check PRIVATE ${CMAKE_DL_LIBS})
