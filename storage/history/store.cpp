#include "storage/history/store.h"

#include <sqlite3.h>
#include <zlib.h>

#include <array>
#include <cmath>

#include "storage/database/database.h"

namespace opscope::storage {
namespace {

constexpr int kHistoryId = 0x4F505348;  // "OPSH"
// A writer holds the file for some milliseconds, but hundreds of jobs may end together.
constexpr int kWaitForOthersMs = 300'000;

constexpr const char* kHistorySchema = R"sql(
CREATE TABLE entry(id INTEGER PRIMARY KEY AUTOINCREMENT, commit_id TEXT NOT NULL,
                   parent TEXT NOT NULL, reference TEXT NOT NULL, series TEXT NOT NULL,
                   label TEXT NOT NULL, added TEXT NOT NULL, profile_hash TEXT NOT NULL,
                   UNIQUE(commit_id, profile_hash, series));
CREATE TABLE measurement(entry_id INTEGER, id INTEGER, case_id INTEGER NOT NULL,
                         model TEXT NOT NULL, inputs TEXT NOT NULL, variant TEXT NOT NULL,
                         baseline TEXT NOT NULL, baseline_content TEXT NOT NULL,
                         baseline_keys TEXT NOT NULL, candidate TEXT NOT NULL,
                         candidate_content TEXT NOT NULL, candidate_keys TEXT NOT NULL,
                         machine TEXT NOT NULL, trials INTEGER NOT NULL,
                         PRIMARY KEY(entry_id, id)) WITHOUT ROWID;
CREATE TABLE reading(entry_id INTEGER, measurement_id INTEGER, id INTEGER, kind TEXT NOT NULL,
                     name TEXT NOT NULL, type TEXT NOT NULL, baseline REAL,
                     candidate REAL NOT NULL, error REAL NOT NULL,
                     PRIMARY KEY(entry_id, measurement_id, id)) WITHOUT ROWID;
CREATE TABLE profile(entry_id INTEGER PRIMARY KEY, size INTEGER NOT NULL, content BLOB NOT NULL);
CREATE VIEW entries AS
    SELECT id AS entry_id, commit_id, NULLIF(parent, '') AS parent,
           NULLIF(reference, '') AS reference, NULLIF(series, '') AS series,
           NULLIF(label, '') AS label, added FROM entry;
CREATE VIEW readings AS
    SELECT e.id AS entry_id, e.commit_id, m.model, m.inputs, m.variant, m.machine, m.trials,
           r.kind, r.name, r.type, r.baseline, r.candidate, r.error
    FROM entry e JOIN measurement m ON m.entry_id = e.id
    JOIN reading r ON r.entry_id = e.id AND r.measurement_id = m.id;
)sql";

// Runs `work`, and gives SQLite's failures the words that fit a history.
template <typename Work>
auto naming_failures(const fs::path& path, const Work& work) try {
    return work();
} catch (const SQLite::Exception& error) {
    switch (error.getErrorCode()) {
        case SQLITE_NOTADB:
            reject("{}: is not an Opscope history; `opscope history add` makes one", path.string());
        case SQLITE_CANTOPEN:
        case SQLITE_READONLY:
            reject("{}: {}; check the path, and the rights to it and to its folder", path.string(),
                   error.what());
        case SQLITE_BUSY:
        case SQLITE_FULL:
        case SQLITE_IOERR:
            throw std::runtime_error(
                fmt::format("{}: {}; the history is as it was", path.string(), error.what()));
        default: reject("{}: is truncated or damaged ({})", path.string(), error.what());
    }
}

// Within a transaction. False for a file with no tables, as its maker leaves if it is killed.
bool has_history_tables(Database& database, const fs::path& path) {
    const int id = database.execAndGet("PRAGMA application_id").getInt();
    if (id == 0 && database.execAndGet("SELECT count(*) FROM sqlite_master").getInt() == 0) {
        return false;
    }
    require(id == kHistoryId,
            "{}: is an SQLite database, such as a profile, but not a history; the history comes "
            "first in the command",
            path.string());
    const int version = database.execAndGet("PRAGMA user_version").getInt();
    require(version <= kHistoryVersion,
            "{}: has format version {}, and this Opscope reads up to {}; upgrade Opscope",
            path.string(), version, kHistoryVersion);
    expect(
        database.execAndGet("SELECT count(*) FROM sqlite_master WHERE type = 'trigger'").getInt() ==
            0,
        "it has a trigger");
    return true;
}

// Even a reader asks for the right to write, in order to undo the work of a writer that was killed.
// SQLite does without it where it must.
std::unique_ptr<Database> open_history(const fs::path& path) {
    if (std::error_code ignored; !fs::is_regular_file(path, ignored)) {
        open_for_reading(path);  // for its words on what is no file
    }
    auto database = open_untrusted(path, /*writable=*/true);
    database->setBusyTimeout(kWaitForOthersMs);
    return database;
}

// One transaction, which takes its turn first: two that had both begun to read would deadlock.
template <typename Work>
void change_history(const fs::path& path, const Work& work) {
    naming_failures(path, [&] {
        const std::unique_ptr<Database> database = open_history(path);
        database->exec("PRAGMA synchronous = EXTRA; BEGIN IMMEDIATE");
        if (!has_history_tables(*database, path)) {
            // On its own, so that the file starts with its header however the rest ends.
            database->exec(
                fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}; {}"
                            "COMMIT; BEGIN IMMEDIATE",
                            kHistoryId, kHistoryVersion, kHistorySchema));
        }
        work(*database);
        database->exec("COMMIT");
    });
}

void remove_content(Database& database, int64_t id) {
    Command(database, "DELETE FROM reading WHERE entry_id = ?")(id);
    Command(database, "DELETE FROM measurement WHERE entry_id = ?")(id);
    Command(database, "DELETE FROM profile WHERE entry_id = ?")(id);
}

void add_measurements(Database& database, int64_t id, const std::vector<Measurement>& all) {
    Command add(database,
                "INSERT INTO measurement VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    Command add_reading(database, "INSERT INTO reading VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?)");
    for (size_t m = 0; m < all.size(); ++m) {
        const Measurement& next = all[m];
        add(id, m, next.case_id, next.model, next.inputs, next.variant, next.baseline.name,
            next.baseline.content, next.baseline.keys, next.candidate.name, next.candidate.content,
            next.candidate.keys, next.machine, next.trials);
        for (size_t r = 0; r < next.readings.size(); ++r) {
            const auto& [kind, name, type, baseline, candidate, error] = next.readings[r];
            add_reading(id, m, r, kind, name, type, baseline, candidate, error);
        }
    }
}

std::vector<Bytef> deflated(const std::string& bytes) {
    uLongf size = compressBound(bytes.size());
    std::vector<Bytef> packed(size);
    if (compress(packed.data(), &size, reinterpret_cast<const Bytef*>(bytes.data()),
                 bytes.size()) != Z_OK) {
        throw std::bad_alloc();
    }
    packed.resize(size);
    return packed;
}

bool is_sound(const Reading& reading, bool is_paired) {
    constexpr double kMost = 1e18;
    constexpr double kLeastPositive = 1e-9;
    const bool is_ratio = reading.kind == "time" || reading.kind == "memory";
    const auto fits = [&](double value) {
        return std::abs(value) < kMost && (!is_ratio || value >= kLeastPositive);
    };
    return fits(reading.candidate) && reading.baseline.has_value() == is_paired &&
           fits(reading.baseline.value_or(1)) && reading.error >= 0 && reading.error < kMost;
}

Measurement read_measurement(Database& database, int64_t entry_id, Row& header) {
    Measurement read;
    const int id = header.integer();
    header.into(read.case_id, read.model, read.inputs, read.variant, read.baseline.name,
                read.baseline.content, read.baseline.keys, read.candidate.name,
                read.candidate.content, read.candidate.keys, read.machine, read.trials);
    select(
        database,
        "SELECT kind, name, type, baseline, candidate, error FROM reading "
        "WHERE entry_id = ? AND measurement_id = ? ORDER BY id",
        [&](Row& row) {
            auto& [kind, name, type, baseline, candidate, error] = read.readings.emplace_back();
            row.into(kind, name, type, baseline, candidate, error);
            expect(is_sound(read.readings.back(), read.is_paired()), "a figure is not valid");
        },
        entry_id, id);
    expect(!read.readings.empty() && read.readings[0].kind == "time", "a time is missing");
    return read;
}

}  // namespace

bool is_history(const fs::path& path) {
    constexpr size_t kIdPlace = 68;
    std::array<char, kIdPlace + 4> head{};
    std::error_code ignored;
    return fs::is_regular_file(path, ignored) &&
           std::ifstream(path, std::ios::binary).read(head.data(), head.size()) &&
           std::string_view(head.data(), head.size()).starts_with("SQLite format 3") &&
           std::string_view(&head[kIdPlace], 4) == "OPSH";
}

void add_to_history(const fs::path& path, const HistoryEntry& entry, const fs::path& profile) {
    const std::string bytes = profile.empty() ? "" : read_file(profile);
    const std::vector<Bytef> packed = deflated(bytes);
    if (std::error_code ignored; !fs::exists(path, ignored)) {
        require(std::ofstream(path, std::ios::app).is_open(), "{}: cannot be created: {}",
                path.string(), system_error_text());
    }
    change_history(path, [&](Database& database) {
        int64_t id = 0;
        select(
            database,
            "INSERT INTO entry VALUES(NULL, ?, ?, ?, ?, ?, strftime('%Y-%m-%dT%H:%M:%SZ'), ?) "
            "ON CONFLICT DO UPDATE SET parent = excluded.parent, reference = excluded.reference, "
            "label = excluded.label RETURNING id",
            [&](Row& row) { row.into(id); }, entry.commit, entry.parent, entry.reference,
            entry.series, entry.label, entry.profile_hash);
        remove_content(database, id);
        add_measurements(database, id, entry.measurements);
        if (!bytes.empty()) {
            SQLite::Statement keep(database, "INSERT INTO profile VALUES(?, ?, ?)");
            keep.bind(1, id);
            keep.bind(2, static_cast<int64_t>(bytes.size()));
            require(packed.size() < INT32_MAX / 4,
                    "the profile is too large to keep; pass --no-profile");
            keep.bindNoCopy(3, packed.data(), static_cast<int>(packed.size()));
            keep.exec();
        }
    });
}

int remove_from_history(const fs::path& path, const std::string& commit) {
    std::vector<int64_t> ids;
    change_history(path, [&](Database& database) {
        select(
            database, "DELETE FROM entry WHERE commit_id = ? RETURNING id",
            [&](Row& row) { row.into(ids.emplace_back()); }, commit);
        for (const int64_t id : ids) {
            remove_content(database, id);
        }
    });
    return static_cast<int>(ids.size());
}

std::vector<HistoryEntry> read_history(const fs::path& path) {
    return naming_failures(path, [&] {
        const std::unique_ptr<Database> database = open_history(path);
        const SQLite::Transaction snapshot(*database);
        std::vector<HistoryEntry> entries;
        if (!has_history_tables(*database, path)) {
            return entries;
        }
        select(*database,
               "SELECT id, commit_id, parent, reference, series, label, added, profile_hash, "
               "id IN (SELECT entry_id FROM profile) FROM entry ORDER BY id",
               [&](Row& row) {
                   HistoryEntry& entry = entries.emplace_back();
                   row.into(entry.id, entry.commit, entry.parent, entry.reference, entry.series,
                            entry.label, entry.added, entry.profile_hash, entry.has_profile);
               });
        for (HistoryEntry& entry : entries) {
            select(
                *database,
                "SELECT id, case_id, model, inputs, variant, baseline, baseline_content, "
                "baseline_keys, candidate, candidate_content, candidate_keys, machine, trials "
                "FROM measurement WHERE entry_id = ? ORDER BY id",
                [&](Row& row) {
                    entry.measurements.push_back(read_measurement(*database, entry.id, row));
                },
                entry.id);
        }
        return entries;
    });
}

std::string profile_in_history(const fs::path& path, const HistoryEntry& entry) {
    return naming_failures(path, [&] {
        const std::unique_ptr<Database> database = open_history(path);
        int64_t size = 0;
        std::string packed;
        select(
            *database, "SELECT size, content FROM profile WHERE entry_id = ?",
            [&](Row& row) { row.into(size, packed); }, entry.id);
        require(!packed.empty(), "{}: commit {} was added without its profile", path.string(),
                entry.commit);
        constexpr int64_t kMostDeflation = 1032;
        expect(size > 0 && size <= kMostDeflation * std::ssize(packed), "a size is not valid");
        std::string bytes(size, '\0');
        uLongf unpacked = size;
        expect(uncompress(reinterpret_cast<Bytef*>(bytes.data()), &unpacked,
                          reinterpret_cast<const Bytef*>(packed.data()), packed.size()) == Z_OK &&
                   unpacked == bytes.size(),
               "a profile cannot be unpacked");
        return bytes;
    });
}

}  // namespace opscope::storage
