#include "storage/file/reader.h"

#include <algorithm>

#include "storage/timeline/recorded_timeline.h"

namespace opscope::storage {
namespace {

// Runs `read` on one consistent state of the file.
template <typename Read>
auto with_database(const fs::path& path, const Read& read) {
    return naming_damage(path, [&] {
        const std::unique_ptr<Database> database = open_profile_database(path);
        const SQLite::Transaction snapshot(*database);
        return read(*database);
    });
}

void read_graph(Database& database, int id, Build& build) {
    select(
        database,
        "SELECT name, type, tensors, shape, coalesce(module, '') FROM node n "
        "LEFT JOIN node_module m ON m.build_id = n.build_id AND m.node_id = n.id "
        "WHERE n.build_id = ? ORDER BY id",
        [&](Row& row) {
            SourceNode& node = build.nodes.emplace_back();
            row.into(node.name, node.type, node.tensors, node.shape, node.module);
        },
        id);
    select(
        database,
        "SELECT name, type, implementation, conversion, nodes, inputs, outputs, flops, bytes, "
        "keys FROM operator WHERE build_id = ? ORDER BY id",
        [&](Row& row) {
            Operator& op = build.operators.emplace_back();
            row.into(op.name, op.type, op.implementation, op.conversion, op.nodes, op.inputs,
                     op.outputs, op.flops, op.bytes, op.keys);
            expect(std::ranges::all_of(
                       op.nodes,
                       [&](int node) { return node >= 0 && node < std::ssize(build.nodes); }),
                   "an operator names a node that does not exist");
        },
        id);
}

void read_bursts(Database& database, int id, Build& build, Trial& trial) {
    select(
        database,
        "SELECT run, round, profiled, latency_ns, sampled FROM run "
        "WHERE build_id = ? AND trial = ? ORDER BY run",
        [&](Row& row) {
            SampledRun run{.trial = trial.number};
            Burst burst;
            bool sampled = false;
            row.into(run.run, burst.round, burst.profiled, run.latency_ns, sampled);
            expect(run.latency_ns >= 0, "a run has a negative time");
            if (trial.bursts.empty() || trial.bursts.back().round != burst.round) {
                trial.bursts.push_back(burst);
            }
            trial.bursts.back().latency_ns.push_back(run.latency_ns);
            if (sampled) {
                build.sampled_runs.push_back(run);
            }
        },
        id, trial.number);
    for (Burst& burst : trial.bursts) {
        select(
            database,
            "SELECT median_ns FROM operator_time WHERE build_id = ? AND trial = ? AND round = ? "
            "ORDER BY op_id",
            [&](Row& row) {
                row.into(burst.operator_ns.emplace_back());
                expect(burst.operator_ns.back() >= 0, "an operator has a negative time");
            },
            id, trial.number, burst.round);
        expect(burst.operator_ns.size() == (burst.profiled ? build.operators.size() : 0),
               "a burst lacks the times of some operators");
    }
    select(
        database, "SELECT round, waited_ns FROM burst_wait WHERE build_id = ? AND trial = ?",
        [&](Row& row) {
            const auto burst = std::ranges::find(trial.bursts, row.integer(), &Burst::round);
            expect(burst != trial.bursts.end(), "a wait has no burst");
            row.into(burst->waited_ns);
            expect(burst->waited_ns >= 0, "a wait has a negative time");
        },
        id, trial.number);
}

void read_figures(Database& database, int id, Build& build) {
    select(
        database, "SELECT name, value FROM build_figure WHERE build_id = ?",
        [&](Row& row) { row.into(build.figures[row.text()]); }, id);
    select(
        database, "SELECT op_id, name, value FROM operator_figure WHERE build_id = ?",
        [&](Row& row) {
            const int op = row.integer();
            expect(op >= 0 && op < std::ssize(build.operators), "a figure has no operator");
            row.into(build.operators[op].figures[row.text()]);
        },
        id);
}

void read_phases(Database& database, int id, Build& build) {
    select(
        database,
        "SELECT op_id, phase, coalesce(forward_op_id, -1) FROM operator_phase WHERE build_id = ?",
        [&](Row& row) {
            const int position = row.integer();
            expect(position >= 0 && position < std::ssize(build.operators),
                   "a phase has no operator");
            Operator& op = build.operators[position];
            row.into(op.phase, op.forward);
            expect(op.forward >= -1 && op.forward < position,
                   "a backward operator has no forward one before it");
        },
        id);
}

void read_accuracy(Database& database, int id, Build& build) {
    select(
        database,
        "SELECT reference, output, sqnr_db, cosine, max_abs, bulk_sqnr_db, not_finite, "
        "reference_not_finite FROM output_error e "
        "LEFT JOIN output_check USING (build_id, reference, output) "
        "WHERE build_id = ? ORDER BY e.rowid",
        [&](Row& row) {
            OutputError& error = build.errors[row.text()].emplace_back();
            row.into(error.name, error.sqnr_db, error.cosine, error.max_abs, error.bulk_sqnr_db,
                     error.not_finite, error.reference_not_finite);
        },
        id);
    select(
        database,
        "SELECT reference, op_id, tensor, sqnr_db, cosine, max_abs, added_db, inherited_db "
        "FROM tensor_error WHERE build_id = ? ORDER BY reference, position",
        [&](Row& row) {
            auto& [op, total, added_db, inherited_db] =
                build.tensor_errors[row.text()].emplace_back();
            row.into(op, total.name, total.sqnr_db, total.cosine, total.max_abs, added_db,
                     inherited_db);
            expect(op >= 0 && op < std::ssize(build.operators), "an error has no operator");
        },
        id);
    select(
        database, "SELECT metric, value FROM score WHERE build_id = ? ORDER BY metric, sample",
        [&](Row& row) { row.into(build.scores[row.text()].emplace_back()); }, id);
}

Build read_build(Database& database, Row& header) {
    Build build;
    const int id = header.integer();
    header.into(build.name, build.options, build.versions, build.model_hash, build.failure);
    read_graph(database, id, build);
    read_figures(database, id, build);
    read_phases(database, id, build);
    read_accuracy(database, id, build);
    select(
        database,
        "SELECT trial, load_ns, first_run_ns, peak_bytes FROM trial WHERE build_id = ? "
        "ORDER BY trial",
        [&](Row& row) {
            Trial& trial = build.trials.emplace_back();
            row.into(trial.number, trial.load_ns, trial.first_run_ns, trial.peak_bytes);
            read_bursts(database, id, build, trial);
            select(
                database,
                "SELECT occasion, duration_ns FROM preparation WHERE build_id = ? AND trial = ?",
                [&](Row& entry) { entry.into(trial.prepare_ns[entry.text()]); }, id, trial.number);
            select(
                database, "SELECT name, value FROM trial_figure WHERE build_id = ? AND trial = ?",
                [&](Row& entry) { entry.into(trial.figures[entry.text()]); }, id, trial.number);
        },
        id);
    return build;
}

Case read_case(Database& database, Row& header) {
    Case result;
    header.into(result.id, result.model, result.inputs, result.inputs_hash, result.train);
    select(
        database,
        "SELECT id, name, options, versions, model_hash, failure FROM build WHERE case_id = ? "
        "ORDER BY id",
        [&](Row& row) { result.builds.push_back(read_build(database, row)); }, result.id);
    expect(!result.builds.empty(), "a case has no builds");
    select(
        database, "SELECT label FROM case_label WHERE case_id = ?",
        [&](Row& row) { row.into(result.label); }, result.id);
    select(
        database, "SELECT generated, guessed_sizes FROM case_input WHERE case_id = ?",
        [&](Row& row) { row.into(result.generated, result.guessed_sizes); }, result.id);
    select(
        database, "SELECT name, value FROM case_figure WHERE case_id = ?",
        [&](Row& row) { row.into(result.figures[row.text()]); }, result.id);
    select(
        database, "SELECT machine FROM case_machine WHERE case_id = ?",
        [&](Row& row) { row.into(result.machine); }, result.id);
    select(
        database, "SELECT settings FROM case_training WHERE case_id = ?",
        [&](Row& row) { row.into(result.training); }, result.id);
    select(
        database, "SELECT load, steal FROM conditions WHERE case_id = ? ORDER BY trial",
        [&](Row& row) {
            Conditions& conditions = result.conditions.emplace_back();
            row.into(conditions.load, conditions.steal);
        },
        result.id);
    return result;
}

}  // namespace

Profile read_profile(const fs::path& path) {
    return with_database(path, [](Database& database) {
        Profile profile{.tolerance = 0};
        select(
            database, "SELECT complete, tolerance, recording, machine FROM profile", [&](Row& row) {
                row.into(profile.complete, profile.tolerance, profile.recording, profile.machine);
            });
        expect(profile.tolerance > 0 && profile.tolerance < 1, "its settings are missing");
        select(database, "SELECT text FROM warning ORDER BY rowid",
               [&](Row& row) { row.into(profile.warnings.emplace_back()); });
        select(database, "SELECT id, model, inputs, inputs_hash, train FROM model_case ORDER BY id",
               [&](Row& row) { profile.cases.push_back(read_case(database, row)); });
        return profile;
    });
}

std::vector<Event> read_events(const fs::path& path, int case_id, const std::string& build,
                               const SampledRun& run) {
    return with_database(path, [&](Database& database) {
        std::vector<Event> events;
        select(
            database,
            "SELECT op_id, start_ns, duration_ns FROM event e JOIN build b ON b.id = e.build_id "
            "JOIN operator o ON o.build_id = b.id AND o.id = e.op_id "
            "WHERE b.case_id = ? AND b.name = ? AND trial = ? AND run = ? "
            "ORDER BY start_ns, position",
            [&](Row& row) {
                Event& event = events.emplace_back();
                row.into(event.op, event.start_ns, event.duration_ns);
            },
            case_id, build, run.trial, run.run);
        return events;
    });
}

std::vector<Activity> read_activities(const fs::path& path, int case_id, const std::string& build,
                                      const SampledRun& run) {
    return with_database(path, [&](Database& database) {
        int id = 0;
        select(
            database, "SELECT id FROM build WHERE case_id = ? AND name = ?",
            [&](Row& row) { row.into(id); }, case_id, build);
        return activities_of(database, id, run.trial, run.run);
    });
}

}  // namespace opscope::storage
