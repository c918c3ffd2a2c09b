# The build that pip starts: the command alone, with its libraries, inside the Python package.

# The libraries are those that `./dev` gets from conda-forge, or else the system's.
if(NOT "$ENV{OPSCOPE_DEPS}" STREQUAL "system")
    execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/../dev conda-prefix
                    OUTPUT_VARIABLE conda_prefix OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
if(conda_prefix)
    list(PREPEND CMAKE_PREFIX_PATH ${conda_prefix})
    set(CMAKE_C_COMPILER ${conda_prefix}/bin/gcc)
    set(CMAKE_CXX_COMPILER ${conda_prefix}/bin/g++)
    if(DEFINED ENV{CCACHE_DIR})
        set(CMAKE_CXX_COMPILER_LAUNCHER ${conda_prefix}/bin/ccache base_dir=${CMAKE_SOURCE_DIR}
                                        hash_dir=false)
    endif()
endif()

file(WRITE ${CMAKE_BINARY_DIR}/.gitignore "*\n")

function(opscope_install_wheel)
    find_package(Python REQUIRED COMPONENTS Interpreter)
    install(CODE "execute_process(COMMAND [[${Python_EXECUTABLE}]]
        [[${PROJECT_SOURCE_DIR}/cmake/bundle_wheel.py]] [[$<TARGET_FILE:opscope>]]
        \"\${CMAKE_INSTALL_PREFIX}/opscope\" [[${CMAKE_STRIP}]] [[${conda_prefix}]]
        COMMAND_ERROR_IS_FATAL ANY)")
endfunction()
