# Puts the HTML report's page, style and script into the program as one text.
foreach(part html css js)
    set(path ${PROJECT_SOURCE_DIR}/resources/report/report.${part})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
    file(READ ${path} ${part})
endforeach()
string(REPLACE "{{style}}" "${css}" html "${html}")
string(REPLACE "{{script}}" "${js}" html "${html}")
file(CONFIGURE OUTPUT html_template.cc @ONLY CONTENT [[
#include "profiler/report/html_template.h"

std::string_view opscope::profiler::html_template() {
    return R"page(@html@)page";
}
]])
target_sources(opscope_profiler PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/html_template.cc)
