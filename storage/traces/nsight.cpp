// The SQLite export of Nsight Systems, whose tables and columns vary with its version.
#include <set>

#include "common/text.h"
#include "storage/database/database.h"
#include "storage/traces/dialects.h"
#include "storage/traces/readers.h"

namespace opscope::storage {
namespace {

using SQLite::Statement;

// A global id holds a process's id in bits 24 to 47, and a thread's below them.
int64_t process_of(int64_t global_id) {
    return global_id >> 24 & 0xFFFFFF;
}

std::string_view copy_name(int64_t kind) {
    constexpr auto kNames = std::to_array<std::string_view>(
        {"Memcpy", "Memcpy HtoD", "Memcpy DtoH", "Memcpy HtoA", "Memcpy AtoH", "Memcpy AtoA",
         "Memcpy AtoD", "Memcpy DtoA", "Memcpy DtoD", "Memcpy HtoH", "Memcpy PtoP",
         "Memcpy unified HtoD", "Memcpy unified DtoH", "Memcpy unified DtoD"});
    return kNames[kind >= 0 && kind < std::ssize(kNames) ? kind : 0];
}

// Every query starts with these columns.
enum Column : uint8_t { kStart, kEnd, kGlobalId, kCorrelation, kName, kDevice, kStream, kDetails };

class NsightReader {
public:
    NsightReader(const fs::path& path, const ImportProgress& progress)
        : database_(open_untrusted(path, false)), progress_(&progress) {
        select(*database_, "SELECT name FROM sqlite_master WHERE type = 'table'",
               [&](Row& row) { tables_.insert(row.text()); });
    }

    Trace read() {
        require(tables_.contains("StringIds"),
                "is an SQLite database, but not an Opscope profile or an export of Nsight "
                "Systems{}",
                tables_.contains("StringTable") ? " (it seems to be from nvprof)" : "");
        trace_.format = "nsight";
        read_versions();
        read_ranges();
        read_calls("CUPTI_ACTIVITY_KIND_RUNTIME");
        read_calls("CUPTI_ACTIVITY_KIND_DRIVER");
        read_device("CUPTI_ACTIVITY_KIND_KERNEL", EventKind::Kernel,
                    {{"grid", "gridX || 'x' || gridY || 'x' || gridZ"},
                     {"block", "blockX || 'x' || blockY || 'x' || blockZ"},
                     {"registers per thread", "registersPerThread"},
                     {"shared memory", "staticSharedMemory + dynamicSharedMemory"}});
        read_device("CUPTI_ACTIVITY_KIND_MEMCPY", EventKind::Memcpy, {{"bytes", "bytes"}});
        read_device("CUPTI_ACTIVITY_KIND_MEMSET", EventKind::Memset, {{"bytes", "bytes"}});
        read_device("CUPTI_ACTIVITY_KIND_GRAPH_TRACE", EventKind::Kernel, {});
        return std::move(trace_);
    }

private:
    // The expression if the table has its columns, and otherwise NULL. Both are our own text.
    std::string if_present(const char* table, const std::string& expression) {
        try {
            const Statement probe(*database_, fmt::format("SELECT {} FROM {}", expression, table));
            return expression;
        } catch (const SQLite::Exception&) {
            return "NULL";
        }
    }

    std::string string_at(const char* table, const char* column) {
        return fmt::format("(SELECT value FROM StringIds WHERE id = {})",
                           if_present(table, fmt::format("{}.{}", table, column)));
    }

    template <typename Visit>
    void each_event(const char* table, const std::string& columns, const std::string& filter,
                    const Visit& visit) {
        if (!tables_.contains(table)) {
            return;
        }
        Statement row(*database_,
                      fmt::format("SELECT start, end, {} FROM {} {}", columns, table, filter));
        while (row.executeStep()) {
            const int64_t start = row.getColumn(kStart).getInt64();
            const int64_t end = row.isColumnNull(kEnd) ? start : row.getColumn(kEnd).getInt64();
            RawEvent event{.start_ns = start};
            if (__builtin_sub_overflow(end, start, &event.duration_ns)) {
                event.duration_ns = -1;
            }
            // Each process counts its own correlation ids.
            if (const uint64_t id = row.getColumn(kCorrelation).getUInt(); id != 0) {
                event.link = process_of(row.getColumn(kGlobalId).getInt64()) << 32 | id;
            }
            visit(row, event);
            trace_.add(event);
            if (*progress_ && trace_.events() % 4096 == 0) {
                (*progress_)(0);  // how many rows there are is not known, but it may cancel
            }
        }
    }

    int host_track(const Statement& row) {
        const int64_t id = row.getColumn(kGlobalId).getInt64();
        const auto [entry, fresh] = tracks_.try_emplace({id, -1, -1});
        if (fresh) {
            entry->second = trace_.add_track({fmt::format("process {}", process_of(id)),
                                              fmt::format("thread {}", id & 0xFFFFFF)},
                                             process_of(id) + 1);
        }
        return entry->second;
    }

    int device_track(const Statement& row) {
        const int64_t process = process_of(row.getColumn(kGlobalId).getInt64());
        const int64_t device = row.getColumn(kDevice).getInt64();
        const int64_t stream = row.getColumn(kStream).getInt64();
        const auto [entry, fresh] = tracks_.try_emplace({process, device, stream});
        if (fresh) {
            entry->second = trace_.add_track(
                {fmt::format("GPU {}", device), fmt::format("stream {} of {}", stream, process),
                 true},
                row.isColumnNull(kGlobalId) ? Trace::kUnknownProcess : process + 1);
        }
        return entry->second;
    }

    int plain_label(EventKind kind, std::string_view name) {
        return trace_.label(std::string(name_of(kind)).append(name),
                            [&] { return Label{std::string(name), kind}; });
    }

    void read_ranges() {
        constexpr const char* kTable = "NVTX_EVENTS";
        constexpr int kMark = 34;
        const std::string columns =
            fmt::format("globalTid, NULL, coalesce({}, {}), eventType", if_present(kTable, "text"),
                        string_at(kTable, "textId"));
        // Marks and the four kinds of range. Other rows name domains and threads.
        each_event(kTable, columns, "WHERE eventType IN (34, 59, 60, 70, 71)",
                   [&](const Statement& row, RawEvent& event) {
                       std::string name(annotation_name(row.getColumn(kName).getText()));
                       name = trace_.crowded() ? without_numbers(name) : name;
                       event.label =
                           trace_.label("range" + name, [&] { return annotation_label(name); });
                       event.track = host_track(row);
                       if (row.isColumnNull(kEnd) && row.getColumn(kName + 1).getInt() != kMark) {
                           trace_.count_loss("ranges that never end, taken as instants");
                       }
                   });
    }

    void read_calls(const char* table) {
        each_event(table, "globalTid, correlationId, " + string_at(table, "nameId"), "",
                   [&](const Statement& row, RawEvent& event) {
                       std::string_view name = row.getColumn(kName).getText();
                       // "cudaLaunchKernel_v7000" has the version of CUDA that brought it.
                       const size_t suffix = name.rfind("_v");
                       if (suffix != std::string_view::npos && name.size() - suffix > 5) {
                           name = name.substr(0, suffix);
                       }
                       event.label = plain_label(EventKind::Api, name);
                       event.track = host_track(row);
                   });
    }

    void read_device(const char* table, EventKind kind, const Properties& details) {
        std::string name = kind == EventKind::Memset ? "'Memset'" : if_present(table, "copyKind");
        if (kind == EventKind::Kernel) {
            name = fmt::format("coalesce({}, {}, 'CUDA graph')", string_at(table, "demangledName"),
                               string_at(table, "shortName"));
        }
        std::string columns =
            fmt::format("{}, {}, {}, deviceId, streamId", if_present(table, "globalPid"),
                        if_present(table, "correlationId"), name);
        for (const auto& [key, expression] : details) {
            columns += ", " + if_present(table, expression);
        }
        each_event(table, columns, "", [&](const Statement& row, RawEvent& event) {
            const SQLite::Column text = row.getColumn(kName);
            event.label =
                plain_label(kind, kind == EventKind::Memcpy ? copy_name(text.getInt64())
                                                            : std::string_view(text.getText()));
            event.track = device_track(row);
            event.device = 1;
            event.details = details_of(row, details);
        });
    }

    int details_of(const Statement& row, const Properties& expressions) {
        std::string key;
        for (int column = kDetails; column < row.getColumnCount(); ++column) {
            key.append(row.getColumn(column).getText()).append(1, '\0');
        }
        return trace_.details(key, [&] {
            Properties details;
            int column = kDetails;
            for (const auto& [name, expression] : expressions) {
                if (const SQLite::Column value = row.getColumn(column++); !value.isNull()) {
                    details[name] = value.getString();
                }
            }
            return details;
        });
    }

    void read_versions() {
        const auto keep = [&](const char* key, const char* table, const char* column,
                              const char* filter) {
            if (tables_.contains(table) && if_present(table, column) != "NULL") {
                select(*database_,
                       fmt::format("SELECT {} FROM {} {}", column, table, filter).c_str(),
                       [&](Row& row) { trace_.versions.try_emplace(key, row.text()); });
            }
        };
        keep("device", "TARGET_INFO_GPU", "name", "");
        for (const char* table : {"META_DATA_EXPORT", "EXPORT_META_DATA"}) {
            keep("nsight", table, "value", "WHERE name = 'EXPORT_PRODUCT_VERSION'");
        }
    }

    std::unique_ptr<Database> database_;
    const ImportProgress* progress_;
    std::set<std::string> tables_;
    std::map<std::array<int64_t, 3>, int> tracks_;
    Trace trace_;
};

}  // namespace

Trace read_nsight(const fs::path& path, const ImportProgress& progress) try {
    return NsightReader(path, progress).read();
} catch (const SQLite::Exception& error) {
    reject(
        "is an SQLite database that is truncated or damaged ({}); export it again with "
        "`nsys export --type sqlite`",
        error.what());
}

}  // namespace opscope::storage
