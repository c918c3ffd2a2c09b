opscope_layer(common)
target_link_libraries(opscope_common PUBLIC fmt::fmt PRIVATE PkgConfig::utf8proc PkgConfig::xxhash)
