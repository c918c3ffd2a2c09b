# Puts the text files of a folder under resources/ into a target, so that the program needs none
# beside it. They become the function NAME_files() of profiler/resources.h.
function(opscope_embed target name)
    set(texts "")
    foreach(file ${ARGN})
        set(path ${PROJECT_SOURCE_DIR}/resources/${name}/${file})
        set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
        file(READ ${path} text)
        string(APPEND texts "        Resource{\"${file}\", R\"embedded(${text})embedded\"},\n")
    endforeach()
    file(CONFIGURE OUTPUT ${name}_files.cc @ONLY CONTENT [[
#include <array>

#include "profiler/resources.h"

std::span<const opscope::profiler::Resource> opscope::profiler::@name@_files() {
    static constexpr std::array kFiles{
@texts@    };
    return kFiles;
}
]])
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${name}_files.cc)
endfunction()
