opscope_layer(common)
target_link_libraries(opscope_common PUBLIC fmt::fmt PRIVATE ZLIB::ZLIB PkgConfig::utf8proc PkgConfig::xxhash)
