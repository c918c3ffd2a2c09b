# Writes the one source that names the commit, so that a new commit recompiles nothing else.
# usage: cmake -DOUTPUT=FILE -P Commit.cmake
cmake_minimum_required(VERSION 3.25...4.0)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)

set(commit "$Format:%H$")  # which `git archive` fills in
if(commit MATCHES "^[0-9a-f]+$")
    string(SUBSTRING ${commit} 0 12 commit)
elseif(EXISTS ${root}/.git)
    execute_process(COMMAND git describe --always --abbrev=12 --dirty --exclude=*
                    WORKING_DIRECTORY ${root} OUTPUT_VARIABLE commit ERROR_QUIET
                    OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(NOT commit MATCHES "^[0-9a-f]+(-dirty)?$")
    set(commit unknown)
endif()

file(CONFIGURE OUTPUT ${OUTPUT} @ONLY CONTENT [[
#include "common/version.h"

std::string_view opscope::source_commit() {
    return "@commit@";
}
]])
