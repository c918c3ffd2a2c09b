// The few ways in which this layer talks to SQLite.
#pragma once

#include <SQLiteCpp/SQLiteCpp.h>

#include <memory>
#include <optional>
#include <string>

#include "common/error.h"
#include "common/files.h"
#include "storage/profile_json.h"

namespace opscope::storage {

using SQLite::Database;

/// The columns of the current row, taken from left to right.
class Row {
public:
    explicit Row(SQLite::Statement& statement) : statement_(&statement) {}

    template <typename... Fields>
    void into(Fields&... fields) {
        (take(fields), ...);
    }
    int integer() { return statement_->getColumn(column_++).getInt(); }
    std::string text() { return statement_->getColumn(column_++).getString(); }

private:
    template <typename Field>
    void take(Field& field) {
        const SQLite::Column column = statement_->getColumn(column_++);
        if constexpr (std::is_integral_v<Field>) {
            field = static_cast<Field>(column.getInt64());
        } else if constexpr (std::is_same_v<Field, double>) {
            field = column.getDouble();
        } else if constexpr (std::is_same_v<Field, std::optional<double>>) {
            field = column.isNull() ? std::nullopt : std::optional(column.getDouble());
        } else if constexpr (std::is_same_v<Field, std::string>) {
            field = column.getString();
        } else {
            nlohmann::json::parse(column.getString()).get_to(field);
        }
    }

    SQLite::Statement* statement_;
    int column_ = 0;
};

template <typename Visit, typename... Keys>
void select(Database& database, const char* sql, const Visit& visit, const Keys&... keys) {
    SQLite::Statement statement(database, sql);
    [[maybe_unused]] int position = 0;
    (statement.bind(++position, keys), ...);
    while (statement.executeStep()) {
        Row row(statement);
        visit(row);
    }
}

/// A statement whose values are always bound, never spliced into the SQL.
class Command {
public:
    Command(Database& database, const char* sql) : statement_(database, sql) {}

    template <typename... Values>
    void operator()(const Values&... values) {
        int position = 0;
        (bind(++position, values), ...);
        statement_.exec();
        statement_.reset();
    }

private:
    template <typename Value>
    void bind(int position, const Value& value) {
        if constexpr (std::is_integral_v<Value>) {
            statement_.bind(position, static_cast<int64_t>(value));
        } else if constexpr (std::is_same_v<Value, std::optional<double>>) {
            value ? statement_.bind(position, *value) : statement_.bind(position);
        } else if constexpr (std::is_same_v<Value, double> || std::is_same_v<Value, std::string>) {
            statement_.bind(position, value);
        } else {
            statement_.bind(position, json_text(value));
        }
    }

    SQLite::Statement statement_;
};

/// What a sound profile holds. `naming_damage` gives the failure its words.
inline void expect(bool condition, const char* what) {
    if (!condition) {
        throw SQLite::Exception(what);
    }
}

/// Opens a database that someone else made: nothing in its schema can run.
std::unique_ptr<Database> open_untrusted(const fs::path& path, bool writable);

/// Checks that the file is a profile. One of an older version reads as a new one.
std::unique_ptr<Database> open_profile_database(const fs::path& path);

[[noreturn]] void reject_damage(const fs::path& path, const SQLite::Exception& error);

/// Runs `read`, and turns whatever is wrong with the file into an `InputError`.
template <typename Read>
auto naming_damage(const fs::path& path, const Read& read) {
    try {
        return read();
    } catch (const SQLite::Exception& error) {
        reject_damage(path, error);
    } catch (const nlohmann::json::exception&) {
        reject("{}: is damaged (a field is not valid); copy or record it again", path.string());
    }
}

}  // namespace opscope::storage
