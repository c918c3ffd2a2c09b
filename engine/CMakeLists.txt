set(schema ${CMAKE_CURRENT_BINARY_DIR}/onnx_schema.pb)
add_custom_command(
    OUTPUT ${schema}.cc ${schema}.h
    COMMAND protobuf::protoc --cpp_out=${CMAKE_CURRENT_BINARY_DIR}
            -I${CMAKE_CURRENT_SOURCE_DIR}/formats onnx_schema.proto
    DEPENDS formats/onnx_schema.proto)
add_library(opscope_onnx_schema STATIC ${schema}.cc)
target_compile_options(opscope_onnx_schema PRIVATE -w)
target_include_directories(opscope_onnx_schema SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(opscope_onnx_schema PUBLIC protobuf::libprotobuf-lite)

# Highway compiles a file again for each instruction set, and the libraries' headers are large.
# The operators that are left alone are templates over every type, and would each double their batch.
opscope_layer(engine
    ALONE "cpu/(simd/|training/updates|.*onednn)|ops/(elementwise/arithmetic|tensors/(gather|reductions))"
    HOT "engine/(core|cpu.*|ops(/(domains|elementwise|layers|microsoft|mxnet|quantized|tensors|training))?|runtime)")
target_link_libraries(opscope_engine
    PUBLIC opscope_common
    PRIVATE opscope_onnx_schema OpenBLAS64 OpenMP::OpenMP_CXX hwy::hwy PkgConfig::libzip
            PkgConfig::re2 ${HWLOC_LIBRARY} nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})

# The instruction sets that the project's own kernels are compiled for, beside the baseline.
# Each one costs build time, and those left out add nothing that the kernels use.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    set(targets "HWY_AVX2|HWY_AVX3|HWY_AVX3_DL|HWY_SSE4")
else()
    set(targets "HWY_NEON")
endif()
target_compile_definitions(opscope_engine PRIVATE HWY_WANT_AVX3_DL
    "HWY_DISABLED_TARGETS=(~(${targets}|HWY_EMU128|HWY_SCALAR))")

# These must round as the operators do that they stand for, and so fuse only where they say so.
set_property(SOURCE cpu/simd/endings.cpp cpu/simd/levels.cpp APPEND PROPERTY COMPILE_OPTIONS
    -ffp-contract=off)

if(dnnl_FOUND)
    target_link_libraries(opscope_engine PRIVATE DNNL::dnnl)
    target_compile_definitions(opscope_engine PUBLIC OPSCOPE_WITH_ONEDNN)
else()
    set_source_files_properties(cpu/onednn.cpp PROPERTIES HEADER_FILE_ONLY ON)
endif()
