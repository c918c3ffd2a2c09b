opscope_layer(storage)
target_link_libraries(opscope_storage
    PUBLIC opscope_common nlohmann_json::nlohmann_json
    PRIVATE SQLiteCpp SQLite::SQLite3)
