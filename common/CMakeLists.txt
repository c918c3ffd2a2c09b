opscope_layer(common)
target_link_libraries(opscope_common PUBLIC fmt::fmt PRIVATE PkgConfig::utf8proc PkgConfig::xxhash)

set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/commit.cc)
add_custom_target(opscope_commit BYPRODUCTS ${commit_source} COMMENT "Reading the commit"
    COMMAND ${CMAKE_COMMAND} -DOUTPUT=${commit_source} -P ${PROJECT_SOURCE_DIR}/cmake/Commit.cmake)
target_sources(opscope_common PRIVATE ${commit_source})
