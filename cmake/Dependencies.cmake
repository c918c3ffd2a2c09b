# Finds the libraries, from a conda-forge environment or from the system's packages.

find_package(Threads REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PkgConfig REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Iconv REQUIRED)
find_package(fmt REQUIRED)
find_package(hwy REQUIRED)
find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(SQLite3 REQUIRED)
# CMake 4 wants a new name for this target, which Debian 12 and SQLiteCpp do not know.
set_property(TARGET SQLite::SQLite3 PROPERTY DEPRECATION)
find_package(SQLiteCpp REQUIRED)
find_path(BOOST_MATH_INCLUDE_DIR boost/math/distributions/students_t.hpp REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h REQUIRED)
pkg_check_modules(libzip REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(re2 REQUIRED IMPORTED_TARGET re2)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
find_library(HWLOC_LIBRARY hwloc REQUIRED)  # its pkg-config file asks for libxml2's headers

find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
    find_package(Protobuf MODULE REQUIRED)
endif()

# Optional: Debian 12 has only oneDNN 2.
find_package(dnnl 3 CONFIG QUIET)
message(STATUS "oneDNN 3 found: ${dnnl_FOUND}")

# OpenBLAS with 64-bit integers. conda-forge suffixes its symbols, and Debian does not.
find_library(OPENBLAS_LIBRARY NAMES openblas64_ openblas64 PATH_SUFFIXES openblas64-openmp REQUIRED)
find_path(OPENBLAS_INCLUDE_DIR openblas_config.h PATH_SUFFIXES openblas64-openmp openblas64 REQUIRED)
add_library(OpenBLAS64 UNKNOWN IMPORTED)
set_target_properties(OpenBLAS64 PROPERTIES IMPORTED_LOCATION ${OPENBLAS_LIBRARY}
                                            INTERFACE_INCLUDE_DIRECTORIES ${OPENBLAS_INCLUDE_DIR})
if(OPENBLAS_LIBRARY MATCHES "openblas64_")
    set_target_properties(OpenBLAS64 PROPERTIES INTERFACE_COMPILE_DEFINITIONS OPSCOPE_BLAS_SUFFIXED)
endif()

if(OPSCOPE_GUI)
    find_package(Qt6 6.4 REQUIRED COMPONENTS Widgets Svg Test)
endif()
if(OPSCOPE_TESTS)
    find_package(GTest REQUIRED)
    find_package(benchmark REQUIRED)
endif()
