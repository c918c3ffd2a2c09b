# lib/libopscope-cuda.so, from the CUDA Toolkit and cuDNN alone. tests/gpu includes this file too.

get_filename_component(OPSCOPE_ROOT ${CMAKE_CURRENT_LIST_DIR} DIRECTORY)
file(GLOB OPSCOPE_CUDA_SOURCES CONFIGURE_DEPENDS ${OPSCOPE_ROOT}/engine/cuda/library/*.cu
     ${OPSCOPE_ROOT}/engine/cuda/library/*.cpp ${OPSCOPE_ROOT}/profiler/cupti/*.cpp)
# What the library, the command and the checker each compile for themselves.
set(OPSCOPE_CUDA_SHARED_SOURCES ${OPSCOPE_ROOT}/engine/cuda/nvidia_libraries.cpp
                                ${OPSCOPE_ROOT}/profiler/worker/timing_check.cpp)
list(APPEND OPSCOPE_CUDA_SOURCES ${OPSCOPE_CUDA_SHARED_SOURCES})

find_package(CUDAToolkit 13.0 QUIET)
if(CUDAToolkit_FOUND)
    # pip's nvidia-cudnn-cu13 comes last. It has the library only under its versioned name.
    execute_process(COMMAND python3 -c "import sys; print(*sys.path[1:], sep=chr(59), end='')"
                    OUTPUT_VARIABLE from_pip ERROR_QUIET)
    list(TRANSFORM from_pip APPEND /nvidia/cudnn)
    set(hints HINTS ${CUDNN_ROOT} ${CUDAToolkit_LIBRARY_ROOT} ${CUDAToolkit_TARGET_DIR})
    find_path(CUDNN_INCLUDE_DIR cudnn.h ${hints} PATH_SUFFIXES include
              PATHS /usr/include/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu ${from_pip})
    find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 ${hints} PATH_SUFFIXES lib lib64
                 PATHS /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu ${from_pip})
endif()
if(NOT TARGET CUDA::cupti OR NOT TARGET CUDA::cublas OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    message(STATUS "No CUDA 13 with cuBLAS, CUPTI and cuDNN was found, so backend=cuda is left out")
    return()
endif()
set(OPSCOPE_WITH_CUDA ON)

# cuDNN may lie among the system's libraries, whose other headers must not hide an environment's.
file(GLOB cudnn_headers ${CUDNN_INCLUDE_DIR}/cudnn*.h)
file(COPY ${cudnn_headers} DESTINATION ${CMAKE_BINARY_DIR}/cudnn FOLLOW_SYMLINK_CHAIN)
add_library(cuDNN UNKNOWN IMPORTED)
set_target_properties(cuDNN PROPERTIES IMPORTED_LOCATION ${CUDNN_LIBRARY}
                                       INTERFACE_INCLUDE_DIRECTORIES ${CMAKE_BINARY_DIR}/cudnn)

if(OPSCOPE_SANITIZE)  # which cannot see into a GPU; the tests' double takes the library's place
    return()
endif()

if(NOT CMAKE_CUDA_ARCHITECTURES)
    set(CMAKE_CUDA_ARCHITECTURES 90-real 75-virtual)
endif()
if(NOT CMAKE_CUDA_COMPILER)
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
    set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # such as Debian 12's, which does not know nvcc's flag
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
endif()

add_library(opscope-cuda MODULE ${OPSCOPE_CUDA_SOURCES})
set_target_properties(opscope-cuda PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib  CUDA_RUNTIME_LIBRARY Shared
    CUDA_STANDARD 20 CUDA_STANDARD_REQUIRED ON
    CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
    EXPORT_COMPILE_COMMANDS OFF)  # clang-tidy reads the same sources as the double compiles them
target_include_directories(opscope-cuda PRIVATE ${OPSCOPE_ROOT})
target_compile_options(opscope-cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-lineinfo;-Xptxas=--warn-on-spills>")
if(OPSCOPE_WERROR)
    target_compile_options(opscope-cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--Werror=all-warnings>")
endif()
# CUPTI is loaded by hand. It is named for its headers, and to put its folder on the search path.
target_link_libraries(opscope-cuda PRIVATE CUDA::cudart CUDA::cublas CUDA::cupti cuDNN ${CMAKE_DL_LIBS})
target_link_options(opscope-cuda PRIVATE LINKER:--as-needed,--no-undefined,--allow-shlib-undefined)
