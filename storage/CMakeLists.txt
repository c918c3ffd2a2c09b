opscope_layer(storage HOT "storage/(timeline|traces)")
target_link_libraries(opscope_storage
    PUBLIC opscope_common nlohmann_json::nlohmann_json
    PRIVATE SQLiteCpp SQLite::SQLite3 PkgConfig::re2 ZLIB::ZLIB Iconv::Iconv Threads::Threads)
target_include_directories(opscope_storage SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
target_compile_definitions(opscope_storage PRIVATE OPSCOPE_VERSION="${PROJECT_VERSION}")
