#include "storage/file/writer.h"

#include <fmt/format.h>

#include "storage/database/database.h"
#include "storage/database/schema.h"
#include "storage/timeline/writer.h"

namespace opscope::storage {
namespace {

void add_figures(SQLite::Database& database, int64_t id, const Build& build) {
    Command of_build(database, "INSERT INTO build_figure VALUES(?, ?, ?)");
    for (const auto& [name, value] : build.figures) {
        of_build(id, name, value);
    }
    Command of_operator(database, "INSERT INTO operator_figure VALUES(?, ?, ?, ?)");
    for (size_t op = 0; op < build.operators.size(); ++op) {
        for (const auto& [name, value] : build.operators[op].figures) {
            of_operator(id, op, name, value);
        }
    }
}

void put_case_figures(SQLite::Database& database, int case_id, const Figures& figures) {
    Command put(database, "INSERT OR REPLACE INTO case_figure VALUES(?, ?, ?)");
    for (const auto& [name, value] : figures) {
        put(case_id, name, value);
    }
}

void add_phases(SQLite::Database& database, int64_t id, const Build& build) {
    Command add(database, "INSERT INTO operator_phase VALUES(?, ?, ?, NULLIF(?, -1))");
    for (size_t op = 0; op < build.operators.size(); ++op) {
        if (!build.operators[op].phase.empty()) {
            add(id, op, build.operators[op].phase, build.operators[op].forward);
        }
    }
}

void add_accuracy(SQLite::Database& database, int64_t id, const Build& build) {
    Command of_output(database, "INSERT INTO output_error VALUES(?, ?, ?, ?, ?, ?)");
    Command check(database, "INSERT OR IGNORE INTO output_check VALUES(?, ?, ?, ?, ?, ?)");
    for (const auto& [reference, errors] : build.errors) {
        for (const OutputError& error : errors) {
            of_output(id, reference, error.name, error.sqnr_db, error.cosine, error.max_abs);
            check(id, reference, error.name, error.bulk_sqnr_db, error.not_finite,
                  error.reference_not_finite);
        }
    }
    Command of_tensor(database, "INSERT INTO tensor_error VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    for (const auto& [reference, errors] : build.tensor_errors) {
        for (size_t i = 0; i < errors.size(); ++i) {
            const auto& [op, total, added_db, inherited_db] = errors[i];
            of_tensor(id, reference, i, op, total.name, total.sqnr_db, total.cosine, total.max_abs,
                      added_db, inherited_db);
        }
    }
    Command of_sample(database, "INSERT INTO score VALUES(?, ?, ?, ?)");
    for (const auto& [metric, scores] : build.scores) {
        for (size_t i = 0; i < scores.size(); ++i) {
            of_sample(id, metric, i, scores[i]);
        }
    }
}

void add_activities(SQLite::Database& database, int64_t id, const TrialRecord& record) {
    Command add_label(database, "INSERT OR IGNORE INTO activity_label VALUES(NULL, ?, ?, ?)");
    Command add(database,
                "INSERT INTO activity SELECT ?, ?, ?, ?, id, NULLIF(?, -1), NULLIF(?, -1), ?, ?, "
                "NULLIF(?, -1) FROM activity_label WHERE kind = ? AND name = ? AND details = ?");
    for (const auto& [run, activities] : record.activities) {
        for (size_t i = 0; i < activities.size(); ++i) {
            const Activity& next = activities[i];
            const std::string kind(name_of(next.kind));
            add_label(kind, next.name, next.details);
            add(id, record.trial.number, run, i, next.stream, next.op, next.start_ns,
                next.duration_ns, next.launcher, kind, next.name, next.details);
        }
    }
    Command count(database,
                  "INSERT INTO build_figure VALUES(?, ?, ?) "
                  "ON CONFLICT DO UPDATE SET value = value + excluded.value");
    for (const auto& [name, value] : record.counts) {
        count(id, name, value);
    }
}

// Long enough for a viewer that is reading the file to finish.
constexpr int kBusyTimeoutMs = 30'000;

}  // namespace

template <typename Work>
void ProfileWriter::transact(const Work& work) try {
    if (at_once_) {
        return work();
    }
    SQLite::Transaction transaction(*database_);
    work();
    transaction.commit();
} catch (const SQLite::Exception& error) {
    throw std::runtime_error(
        fmt::format("{}: cannot be written: {}", database_->getFilename(), error.what()));
}

// The path is made absolute because SQLite gives names such as ":memory:" a meaning of its own.
ProfileWriter::ProfileWriter(const fs::path& path, const Profile& header)
    : database_(std::make_unique<SQLite::Database>(fs::absolute(path).string(),
                                                   SQLite::OPEN_READWRITE | SQLite::OPEN_CREATE,
                                                   kBusyTimeoutMs)) {
    transact([&] {
        database_->exec(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {};",
                                    kApplicationId, kFormatVersion));
        database_->exec(kTables);
        for (const char* table : tables_after(1)) {
            database_->exec(fmt::format("CREATE TABLE {}", table));
        }
        database_->exec(kViews);
        Command(*database_, "INSERT INTO profile VALUES(0, ?, ?, ?)")(
            header.tolerance, header.recording, header.machine);
    });
}

ProfileWriter::ProfileWriter(const fs::path& path) {
    naming_damage(path, [&] {
        database_ = open_untrusted(path, /*writable=*/true);
        database_->setBusyTimeout(kBusyTimeoutMs);
        require(database_->execAndGet("PRAGMA user_version").getInt() == kFormatVersion,
                "{}: has an older format, and cannot be added to; record it again", path.string());
        expect(database_->execAndGet("SELECT count(*) FROM sqlite_master WHERE type = 'trigger'")
                       .getInt() == 0,
               "it has a trigger");
        select(*database_, "SELECT id, case_id, name FROM build", [&](Row& row) {
            int64_t id = 0;
            std::pair<int, std::string> key;
            row.into(id, key.first, key.second);
            build_ids_[key] = id;
        });
    });
}

ProfileWriter::~ProfileWriter() = default;

void ProfileWriter::add_case(const Case& model_case) {
    transact([&] {
        Command(*database_, "INSERT INTO model_case VALUES(?, ?, ?, ?, ?)")(
            model_case.id, model_case.model, model_case.inputs, model_case.inputs_hash,
            model_case.train);
        Command(*database_, "INSERT INTO case_input VALUES(?, ?, ?)")(
            model_case.id, model_case.generated, model_case.guessed_sizes);
        if (!model_case.label.empty()) {
            Command(*database_, "INSERT INTO case_label VALUES(?, ?)")(model_case.id,
                                                                       model_case.label);
        }
        if (model_case.train) {
            Command(*database_, "INSERT INTO case_training VALUES(?, ?)")(model_case.id,
                                                                          model_case.training);
        }
        if (!model_case.machine.empty()) {
            Command(*database_, "INSERT INTO case_machine VALUES(?, ?)")(model_case.id,
                                                                         model_case.machine);
        }
        put_case_figures(*database_, model_case.id, model_case.figures);
        for (const Build& build : model_case.builds) {
            add_build(model_case.id, build);
        }
    });
}

void ProfileWriter::add_build(int case_id, const Build& build) {
    Command(*database_, "INSERT INTO build VALUES(NULL, ?, ?, ?, ?, ?, ?)")(
        case_id, build.name, build.options, build.versions, build.model_hash, build.failure);
    const int64_t id = database_->getLastInsertRowid();
    build_ids_[{case_id, build.name}] = id;

    Command add_node(*database_, "INSERT INTO node VALUES(?, ?, ?, ?, ?, ?)");
    Command add_module(*database_, "INSERT INTO node_module VALUES(?, ?, ?)");
    for (size_t i = 0; i < build.nodes.size(); ++i) {
        const SourceNode& node = build.nodes[i];
        add_node(id, i, node.name, node.type, node.tensors, node.shape);
        if (!node.module.empty()) {
            add_module(id, i, node.module);
        }
    }
    Command add_operator(*database_,
                         "INSERT INTO operator VALUES(?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)");
    for (size_t i = 0; i < build.operators.size(); ++i) {
        const Operator& op = build.operators[i];
        add_operator(id, i, op.name, op.type, op.implementation, op.conversion, op.nodes, op.inputs,
                     op.outputs, op.flops, op.bytes, op.keys);
    }
    add_figures(*database_, id, build);
    add_phases(*database_, id, build);
    add_accuracy(*database_, id, build);
}

void ProfileWriter::add_trial(int case_id, int number, std::optional<Conditions> conditions,
                              const std::vector<TrialRecord>& records) {
    transact([&] {
        if (conditions) {
            Command(*database_, "INSERT INTO conditions VALUES(?, ?, ?, ?)")(
                case_id, number, conditions->load, conditions->steal);
        }
        for (const TrialRecord& record : records) {
            add_record(build_ids_.at({case_id, record.build}), record);
        }
    });
}

void ProfileWriter::add_record(int64_t build_id, const TrialRecord& record) {
    const Trial& trial = record.trial;
    Command(*database_, "INSERT INTO trial VALUES(?, ?, ?, ?, ?)")(
        build_id, trial.number, trial.load_ns, trial.first_run_ns, trial.peak_bytes);
    Command add_preparation(*database_, "INSERT INTO preparation VALUES(?, ?, ?, ?)");
    for (const auto& [occasion, duration_ns] : trial.prepare_ns) {
        add_preparation(build_id, trial.number, occasion, duration_ns);
    }
    Command add_figure(*database_, "INSERT INTO trial_figure VALUES(?, ?, ?, ?)");
    for (const auto& [name, value] : trial.figures) {
        add_figure(build_id, trial.number, name, value);
    }
    Command add_wait(*database_, "INSERT INTO burst_wait VALUES(?, ?, ?, ?)");
    Command add_run(*database_, "INSERT INTO run VALUES(?, ?, ?, ?, ?, ?, ?)");
    Command add_time(*database_, "INSERT INTO operator_time VALUES(?, ?, ?, ?, ?)");
    int run = 0;
    for (const Burst& burst : trial.bursts) {
        for (const int64_t latency : burst.latency_ns) {
            add_run(build_id, trial.number, run, burst.round, burst.profiled, latency,
                    record.events.contains(run));
            ++run;
        }
        for (size_t op = 0; op < burst.operator_ns.size(); ++op) {
            add_time(build_id, trial.number, burst.round, op, burst.operator_ns[op]);
        }
        if (burst.waited_ns > 0) {
            add_wait(build_id, trial.number, burst.round, burst.waited_ns);
        }
    }
    Command add_event(*database_, "INSERT INTO event VALUES(?, ?, ?, ?, ?, ?, ?)");
    for (const auto& [sampled, events] : record.events) {
        for (size_t i = 0; i < events.size(); ++i) {
            add_event(build_id, trial.number, sampled, i, events[i].op, events[i].start_ns,
                      events[i].duration_ns);
        }
    }
    add_activities(*database_, build_id, record);
}

void ProfileWriter::add_timeline(int case_id, const std::string& build,
                                 const std::function<void(TimelineWriter&)>& fill) {
    transact([&] {
        TimelineWriter timeline(*database_, case_id, build);
        fill(timeline);
        timeline.finish();
    });
}

void ProfileWriter::set_figures(int case_id, const Figures& figures) {
    transact([&] { put_case_figures(*database_, case_id, figures); });
}

void ProfileWriter::set_failure(int case_id, const std::string& build, const std::string& failure) {
    transact([&] {
        Command(*database_, "UPDATE build SET failure = ? WHERE id = ?")(
            failure, build_ids_.at({case_id, build}));
    });
}

void ProfileWriter::add_warning(const std::string& text) {
    transact([&] { Command(*database_, "INSERT OR IGNORE INTO warning VALUES(?)")(text); });
}

void ProfileWriter::at_once(const std::function<void()>& work) {
    transact([&] {
        at_once_ = true;
        work();
    });
    at_once_ = false;
}

void ProfileWriter::set_complete(bool complete) {
    transact([&] { Command(*database_, "UPDATE profile SET complete = ?")(complete); });
}

void ProfileWriter::set_recording(const Properties& recording) {
    transact([&] { Command(*database_, "UPDATE profile SET recording = ?")(recording); });
}

void ProfileWriter::remove_case(int case_id) {
    // Asking for the tables by their columns leaves no list to keep in step with the schema.
    const auto remove = [&](const char* column, const char* condition) {
        std::vector<std::string> statements;
        select(
            *database_,
            R"(SELECT printf('DELETE FROM "%w" WHERE ', t.name) FROM sqlite_master t, )"
            "pragma_table_info(t.name) c WHERE t.type = 'table' AND c.name = ?",
            [&](Row& row) { statements.push_back(row.text() + condition); }, column);
        for (const std::string& statement : statements) {
            Command(*database_, statement.c_str())(case_id);
        }
    };
    transact([&] {
        remove("build_id", "build_id IN (SELECT id FROM build WHERE case_id = ?)");
        remove("case_id", "case_id = ?");
        Command(*database_, "DELETE FROM model_case WHERE id = ?")(case_id);
    });
}

}  // namespace opscope::storage
