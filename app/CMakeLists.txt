file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
add_executable(opscope ${cli_sources})
target_link_libraries(opscope PRIVATE opscope_profiler CLI11::CLI11)
