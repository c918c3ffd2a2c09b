#include "storage/database/database.h"

#include <sqlite3.h>

#include "storage/database/schema.h"

namespace opscope::storage {

std::unique_ptr<Database> open_untrusted(const fs::path& path, bool writable) {
    constexpr int kBusyTimeoutMs = 10'000;
    auto database = std::make_unique<Database>(
        fs::absolute(path).string(), writable ? SQLite::OPEN_READWRITE : SQLite::OPEN_READONLY,
        kBusyTimeoutMs);
    database->exec("PRAGMA trusted_schema = OFF");
    sqlite3_db_config(database->getHandle(), SQLITE_DBCONFIG_ENABLE_VIEW, 0, nullptr);
    return database;
}

std::unique_ptr<Database> open_profile_database(const fs::path& path) {
    const std::string kind = apparent_kind(path);
    require(kind == "an SQLite database",
            "{}: is not an Opscope profile{}; `opscope record` makes one", path.string(),
            kind.empty() ? "" : " (it seems to be " + kind + ")");
    // Undoing the half-written trial of a recorder that was killed takes write access.
    auto database = open_untrusted(path, fs::exists(path.string() + "-journal"));
    database->exec("PRAGMA temp_store = MEMORY");
    require(database->execAndGet("PRAGMA application_id").getInt() == kApplicationId,
            "{}: is an SQLite database, but not an Opscope profile", path.string());
    const int version = database->execAndGet("PRAGMA user_version").getInt();
    require(version <= kFormatVersion,
            "{}: has format version {}, and this Opscope reads up to {}; upgrade Opscope",
            path.string(), version, kFormatVersion);
    for (const char* table : tables_after(version)) {
        database->exec(fmt::format("CREATE TEMP TABLE {}", table));
    }
    return database;
}

void reject_damage(const fs::path& path, const SQLite::Exception& error) {
    require(error.getErrorCode() != SQLITE_BUSY && error.getErrorCode() != SQLITE_READONLY,
            "{}: cannot be read: {}; copy it, with any -journal file, to a folder of your own",
            path.string(), error.what());
    reject("{}: is truncated or damaged ({}); copy or record it again", path.string(),
           error.what());
}

}  // namespace opscope::storage
