file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(opscope)
opscope_batches(opscope FILES ${cli_sources})
target_link_libraries(opscope PRIVATE opscope_profiler CLI11::CLI11)
# A copy that `--on` sends to a host must find its libraries' own libraries beside it too.
target_link_options(opscope PRIVATE LINKER:--disable-new-dtags)

if(OPSCOPE_GUI)
    file(GLOB window_sources CONFIGURE_DEPENDS gui/*.cpp gui/*.h)
    list(FILTER window_sources EXCLUDE REGEX "/main\\.cpp$")
    add_library(opscope_window STATIC)
    opscope_batches(opscope_window FILES ${window_sources})
    set_target_properties(opscope_window PROPERTIES AUTOMOC ON)
    target_link_libraries(opscope_window PUBLIC opscope_views)
    add_executable(opscope-gui gui/main.cpp)
    target_compile_options(opscope-gui PRIVATE $<$<CONFIG:Release>:-O1>)
    target_link_libraries(opscope-gui PRIVATE opscope_window)
    add_dependencies(opscope-gui opscope)  # its workers
endif()
