opscope_layer(profiler HOT profiler/statistics)
target_link_libraries(opscope_profiler PUBLIC opscope_engine opscope_storage Threads::Threads PRIVATE PkgConfig::re2)
target_include_directories(opscope_profiler SYSTEM PRIVATE ${BOOST_MATH_INCLUDE_DIR})
target_compile_definitions(opscope_profiler PUBLIC OPSCOPE_VERSION="${PROJECT_VERSION}")

include(${PROJECT_SOURCE_DIR}/cmake/Embed.cmake)
opscope_embed(opscope_profiler studies index-width.json shifted-quantization.json
              frozen-batchnorm.json dynamic-batch.json inplace-reshape.json operators.json
              decoding.json)
file(GLOB torch_parts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/resources/workers
     ${PROJECT_SOURCE_DIR}/resources/workers/opscope_torch/*.py)
opscope_embed(opscope_profiler workers opscope_worker.py opscope_fork.py source_map.py
              opscope_generation.py onnxruntime_generation.py openvino_generation.py
              tokenize_text.py onnxruntime_worker.py openvino_worker.py torch_worker.py ${torch_parts})
opscope_embed(opscope_profiler report report.html report.css report.js)
