# Puts the study files into the program, so that it needs no folder of resources to run them.
set(texts "")
foreach(name index-width shifted-quantization frozen-batchnorm dynamic-batch inplace-reshape operators)
    set(path ${PROJECT_SOURCE_DIR}/resources/studies/${name}.json)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} json)
    string(APPEND texts "        StudyText{\"${name}\", R\"study(${json})study\"},\n")
endforeach()
file(CONFIGURE OUTPUT built_in_studies.cc @ONLY CONTENT [[
#include <array>

#include "profiler/study/built_in.h"

std::span<const opscope::profiler::StudyText> opscope::profiler::built_in_study_texts() {
    static constexpr std::array kTexts{
@texts@    };
    return kTexts;
}
]])
target_sources(opscope_profiler PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/built_in_studies.cc)
