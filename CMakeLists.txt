cmake_minimum_required(VERSION 3.25)
project(opscope VERSION 0.1.0 LANGUAGES C CXX)

option(OPSCOPE_GUI "Build the desktop application" ON)
option(OPSCOPE_CUDA "Build the CUDA back end, if the CUDA Toolkit and cuDNN are found" ON)
option(OPSCOPE_TESTS "Define the tests and benchmarks, which the target 'tests' builds" OFF)
option(OPSCOPE_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(OPSCOPE_THREAD_SANITIZE "Build all but the engine with ThreadSanitizer" OFF)
option(OPSCOPE_WERROR "Treat compiler warnings as errors" OFF)
set(OPSCOPE_LIBFUZZER "" CACHE FILEPATH "libFuzzer's archive, to build only the target 'fuzzer'")

if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

include(cmake/Batches.cmake)
include(cmake/Dependencies.cmake)
if(OPSCOPE_CUDA)
    include(cmake/Cuda.cmake)  # before the options below, which nvcc does not know
endif()

# Designated initialisers leave out the fields that keep their defaults.
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow=local -Wno-missing-field-initializers
                    -fno-math-errno)
if(CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    add_compile_options(-Wno-restrict -Wno-maybe-uninitialized)  # false alarms inside libstdc++
endif()
if(OPSCOPE_WERROR)
    add_compile_options(-Werror)
endif()
if(OPSCOPE_SANITIZE)
    add_compile_options(-g1 -fsanitize=address,undefined -fno-sanitize-recover=all
                        -fno-omit-frame-pointer -D_GLIBCXX_ASSERTIONS)
    add_link_options(-fsanitize=address,undefined)
endif()
if(OPSCOPE_LIBFUZZER)
    add_compile_options(-Og -fsanitize-coverage=trace-pc,trace-cmp)
endif()
add_link_options(LINKER:--as-needed)

# A layer is a static library of every source file in its folder, but those of the CUDA library.
# It takes the options of opscope_batches.
function(opscope_layer name)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.h)
    list(FILTER sources EXCLUDE REGEX "/(engine/cuda/library|profiler/cupti)/[^/]*$")
    add_library(opscope_${name} STATIC)
    opscope_batches(opscope_${name} FILES ${sources} ${ARGN})
    target_include_directories(opscope_${name} PUBLIC ${PROJECT_SOURCE_DIR})
endfunction()

# The engine's threads are OpenMP's, whose library ThreadSanitizer cannot see into.
add_subdirectory(engine)
if(OPSCOPE_THREAD_SANITIZE)
    add_compile_options(-O1 -g1 -fsanitize=thread -Wno-tsan)
    add_link_options(-fsanitize=thread)
endif()
add_subdirectory(common)
add_subdirectory(storage)
add_subdirectory(profiler)
if(OPSCOPE_GUI)
    add_subdirectory(views)
endif()
add_subdirectory(app)
include(cmake/Install.cmake)
if(OPSCOPE_TESTS)
    add_subdirectory(tests EXCLUDE_FROM_ALL)
endif()
