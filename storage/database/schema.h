// The tables and views of the profile file. docs/profile-format.md describes them.
#pragma once

#include <algorithm>
#include <array>
#include <span>
#include <vector>

namespace opscope::storage {

inline constexpr int kApplicationId = 0x4F505343;  // "OPSC"
inline constexpr int kFormatVersion = 5;

inline constexpr const char* kTables = R"sql(
CREATE TABLE profile(complete INTEGER NOT NULL, tolerance REAL NOT NULL,
                     recording TEXT NOT NULL, machine TEXT NOT NULL);
CREATE TABLE warning(text TEXT NOT NULL UNIQUE);
CREATE TABLE model_case(id INTEGER PRIMARY KEY, model TEXT NOT NULL, inputs TEXT NOT NULL,
                        inputs_hash TEXT NOT NULL, train INTEGER NOT NULL);
CREATE TABLE build(id INTEGER PRIMARY KEY, case_id INTEGER NOT NULL REFERENCES model_case,
                   name TEXT NOT NULL, options TEXT NOT NULL, versions TEXT NOT NULL,
                   model_hash TEXT NOT NULL, failure TEXT NOT NULL, UNIQUE(case_id, name));
CREATE TABLE node(build_id INTEGER REFERENCES build, id INTEGER, name TEXT NOT NULL,
                  type TEXT NOT NULL, tensors TEXT NOT NULL, shape TEXT NOT NULL,
                  PRIMARY KEY(build_id, id)) WITHOUT ROWID;
CREATE TABLE operator(build_id INTEGER REFERENCES build, id INTEGER, name TEXT NOT NULL,
                      type TEXT NOT NULL, implementation TEXT NOT NULL, conversion INTEGER NOT NULL,
                      nodes TEXT NOT NULL, inputs TEXT NOT NULL, outputs TEXT NOT NULL,
                      flops REAL NOT NULL, bytes REAL NOT NULL, keys TEXT NOT NULL,
                      PRIMARY KEY(build_id, id));
CREATE TABLE output_error(build_id INTEGER NOT NULL REFERENCES build, reference TEXT NOT NULL,
                          output TEXT NOT NULL, sqnr_db REAL, cosine REAL, max_abs REAL);
CREATE TABLE conditions(case_id INTEGER REFERENCES model_case, trial INTEGER, load REAL NOT NULL,
                        steal REAL NOT NULL, PRIMARY KEY(case_id, trial)) WITHOUT ROWID;
CREATE TABLE trial(build_id INTEGER REFERENCES build, trial INTEGER, load_ns INTEGER NOT NULL,
                   first_run_ns INTEGER NOT NULL, peak_bytes INTEGER NOT NULL,
                   PRIMARY KEY(build_id, trial)) WITHOUT ROWID;
CREATE TABLE run(build_id INTEGER REFERENCES build, trial INTEGER, run INTEGER,
                 round INTEGER NOT NULL, profiled INTEGER NOT NULL, latency_ns INTEGER NOT NULL,
                 sampled INTEGER NOT NULL, PRIMARY KEY(build_id, trial, run)) WITHOUT ROWID;
CREATE TABLE operator_time(build_id INTEGER REFERENCES build, trial INTEGER, round INTEGER,
                           op_id INTEGER, median_ns INTEGER NOT NULL,
                           PRIMARY KEY(build_id, trial, round, op_id)) WITHOUT ROWID;
CREATE TABLE event(build_id INTEGER REFERENCES build, trial INTEGER, run INTEGER, position INTEGER,
                   op_id INTEGER NOT NULL, start_ns INTEGER NOT NULL, duration_ns INTEGER NOT NULL,
                   PRIMARY KEY(build_id, trial, run, position)) WITHOUT ROWID;
)sql";

/// What version 2 added. An older file gets them as temporary tables, and so reads as a new one.
inline constexpr std::array kTablesSince2{
    "case_label(case_id INTEGER PRIMARY KEY, label TEXT NOT NULL)",
    "build_figure(build_id INTEGER, name TEXT, value REAL NOT NULL, "
    "PRIMARY KEY(build_id, name)) WITHOUT ROWID",
    "operator_figure(build_id INTEGER, op_id INTEGER, name TEXT, value REAL NOT NULL, "
    "PRIMARY KEY(build_id, op_id, name)) WITHOUT ROWID",
    "tensor_error(build_id INTEGER, reference TEXT, position INTEGER, op_id INTEGER NOT NULL, "
    "tensor TEXT NOT NULL, sqnr_db REAL, cosine REAL, max_abs REAL, added_db REAL, "
    "inherited_db REAL, PRIMARY KEY(build_id, reference, position)) WITHOUT ROWID",
    "score(build_id INTEGER, metric TEXT, sample INTEGER, value REAL NOT NULL, "
    "PRIMARY KEY(build_id, metric, sample)) WITHOUT ROWID",
    "preparation(build_id INTEGER, trial INTEGER, occasion TEXT, duration_ns INTEGER NOT NULL, "
    "PRIMARY KEY(build_id, trial, occasion)) WITHOUT ROWID",
    "timeline(id INTEGER PRIMARY KEY, case_id INTEGER NOT NULL, build TEXT NOT NULL, "
    "UNIQUE(case_id, build))",
    "track(timeline_id INTEGER, id INTEGER, process TEXT NOT NULL, thread TEXT NOT NULL, "
    "device INTEGER NOT NULL, PRIMARY KEY(timeline_id, id)) WITHOUT ROWID",
    "lane(timeline_id INTEGER, id INTEGER, track INTEGER NOT NULL, depth INTEGER NOT NULL, "
    "events INTEGER NOT NULL, top_level INTEGER NOT NULL, end_ns INTEGER NOT NULL, "
    "launched INTEGER NOT NULL, PRIMARY KEY(timeline_id, id)) WITHOUT ROWID",
    "event_name(timeline_id INTEGER, id INTEGER, name TEXT NOT NULL, kind TEXT NOT NULL, "
    "op_id INTEGER, PRIMARY KEY(timeline_id, id)) WITHOUT ROWID",
    "event_detail(timeline_id INTEGER, id INTEGER, details TEXT NOT NULL, "
    "PRIMARY KEY(timeline_id, id)) WITHOUT ROWID",
    "timeline_run(timeline_id INTEGER, id INTEGER, trial INTEGER NOT NULL, run INTEGER NOT NULL, "
    "start_ns INTEGER NOT NULL, end_ns INTEGER NOT NULL, PRIMARY KEY(timeline_id, id)) "
    "WITHOUT ROWID",
    "page(timeline_id INTEGER, lane INTEGER, level INTEGER, number INTEGER, "
    "start_ns INTEGER NOT NULL, entries TEXT NOT NULL, UNIQUE(timeline_id, lane, level, number))",
};

/// Likewise, what version 3 added.
inline constexpr std::array kTablesSince3{
    "case_training(case_id INTEGER PRIMARY KEY, settings TEXT NOT NULL)",
    "operator_phase(build_id INTEGER, op_id INTEGER, phase TEXT NOT NULL, forward_op_id INTEGER, "
    "PRIMARY KEY(build_id, op_id)) WITHOUT ROWID",
    "activity_label(id INTEGER PRIMARY KEY, kind TEXT NOT NULL, name TEXT NOT NULL, "
    "details TEXT NOT NULL, UNIQUE(kind, name, details))",
    "activity(build_id INTEGER, trial INTEGER, run INTEGER, position INTEGER, "
    "label_id INTEGER NOT NULL, stream INTEGER, op_id INTEGER, start_ns INTEGER NOT NULL, "
    "duration_ns INTEGER NOT NULL, launcher INTEGER, PRIMARY KEY(build_id, trial, run, position)) "
    "WITHOUT ROWID",
};

/// Likewise, what version 4 added.
inline constexpr std::array kTablesSince4{
    "case_input(case_id INTEGER PRIMARY KEY, generated INTEGER NOT NULL, "
    "guessed_sizes TEXT NOT NULL)",
    "output_check(build_id INTEGER, reference TEXT, output TEXT, bulk_sqnr_db REAL, "
    "not_finite INTEGER NOT NULL, reference_not_finite INTEGER NOT NULL, "
    "PRIMARY KEY(build_id, reference, output)) WITHOUT ROWID",
};

/// Likewise, what version 5 added.
inline constexpr std::array kTablesSince5{
    "case_figure(case_id INTEGER, name TEXT, value REAL NOT NULL, PRIMARY KEY(case_id, name)) "
    "WITHOUT ROWID",
    "case_machine(case_id INTEGER PRIMARY KEY, machine TEXT NOT NULL)",
    "node_module(build_id INTEGER, node_id INTEGER, module TEXT NOT NULL, "
    "PRIMARY KEY(build_id, node_id)) WITHOUT ROWID",
    "trial_figure(build_id INTEGER, trial INTEGER, name TEXT, value REAL NOT NULL, "
    "PRIMARY KEY(build_id, trial, name)) WITHOUT ROWID",
    "burst_wait(build_id INTEGER, trial INTEGER, round INTEGER, waited_ns INTEGER NOT NULL, "
    "PRIMARY KEY(build_id, trial, round)) WITHOUT ROWID",
};

/// The tables that a file of this version lacks.
inline std::vector<const char*> tables_after(int version) {
    const std::array<std::span<const char* const>, kFormatVersion - 1> added{
        kTablesSince2, kTablesSince3, kTablesSince4, kTablesSince5};
    std::vector<const char*> tables;
    for (int next = std::max(version, 1) + 1; next <= kFormatVersion; ++next) {
        tables.insert(tables.end(), added[next - 2].begin(), added[next - 2].end());
    }
    return tables;
}

inline constexpr const char* kViews = R"sql(
CREATE VIEW trace_events AS
    SELECT t.case_id, t.build, r.trial, r.run,
           CASE k.process WHEN '' THEN k.thread ELSE k.process || ' / ' || k.thread END AS track,
           n.op_id, n.kind, n.name,
           p.start_ns + json_extract(e.value, '$[0]') - coalesce(r.start_ns, 0) AS start_ns,
           json_extract(e.value, '$[1]') AS duration_ns, coalesce(r.start_ns, 0) AS origin_ns,
           l.depth, (l.id << 40) + p.number * 512 + e.key AS event_id,
           (json_extract(e.value, '$[5]') << 40) + json_extract(e.value, '$[6]') AS launcher_id,
           (SELECT details FROM event_detail
            WHERE timeline_id = t.id AND id = json_extract(e.value, '$[4]')) AS details
    FROM timeline t CROSS JOIN lane l ON l.timeline_id = t.id
    CROSS JOIN track k ON k.timeline_id = t.id AND k.id = l.track
    CROSS JOIN page p ON p.timeline_id = t.id AND p.lane = l.id AND p.level = 0
    CROSS JOIN json_each(p.entries) e
    CROSS JOIN event_name n ON n.timeline_id = t.id AND n.id = json_extract(e.value, '$[2]')
    LEFT JOIN timeline_run r ON r.timeline_id = t.id AND r.id = json_extract(e.value, '$[3]');
CREATE VIEW gpu_events AS
    SELECT b.case_id, b.name AS build, a.trial, a.run,
           coalesce('GPU / stream ' || a.stream, 'cpu') AS track, a.op_id, l.kind, l.name,
           a.start_ns, a.duration_ns, a.position AS event_id, a.launcher AS launcher_id, l.details
    FROM activity a JOIN build b ON b.id = a.build_id JOIN activity_label l ON l.id = a.label_id;
CREATE VIEW events AS
    SELECT b.case_id, b.name AS build, e.trial, e.run, 'cpu' AS track, e.op_id, 'op' AS kind,
           o.name, e.start_ns, e.duration_ns
    FROM event e JOIN build b ON b.id = e.build_id
    JOIN operator o ON o.build_id = e.build_id AND o.id = e.op_id
    UNION ALL
    SELECT b.case_id, b.name, p.trial, NULL, 'cpu', NULL, 'range', 'prepare: ' || p.occasion, 0,
           p.duration_ns
    FROM preparation p JOIN build b ON b.id = p.build_id
    UNION ALL
    SELECT case_id, build, trial, run, track, op_id, kind, name, start_ns, duration_ns
    FROM trace_events
    UNION ALL
    SELECT case_id, build, trial, run, track, op_id, kind, name, start_ns, duration_ns
    FROM gpu_events;
CREATE VIEW cases AS SELECT id AS case_id, model, inputs, train FROM model_case;
CREATE VIEW case_labels AS SELECT case_id, label FROM case_label;
CREATE VIEW case_inputs AS SELECT case_id, generated, guessed_sizes FROM case_input;
CREATE VIEW case_figures AS SELECT case_id, name, value FROM case_figure;
CREATE VIEW case_machines AS SELECT case_id, machine FROM case_machine;
CREATE VIEW training AS SELECT case_id, settings FROM case_training;
CREATE VIEW operator_phases AS
    SELECT b.case_id, b.name AS build, p.op_id, p.phase, p.forward_op_id
    FROM operator_phase p JOIN build b ON b.id = p.build_id;
CREATE VIEW builds AS
    SELECT case_id, name AS build, options, versions, model_hash, NULLIF(failure, '') AS failure
    FROM build;
CREATE VIEW nodes AS
    SELECT b.case_id, b.name AS build, n.id AS node_id, n.name, n.type
    FROM node n JOIN build b ON b.id = n.build_id;
CREATE VIEW node_modules AS
    SELECT b.case_id, b.name AS build, m.node_id, m.module
    FROM node_module m JOIN build b ON b.id = m.build_id;
CREATE VIEW operators AS
    SELECT b.case_id, b.name AS build, o.id AS op_id, o.name, o.type, o.implementation,
           o.conversion, o.nodes, o.inputs, o.outputs, o.flops, o.bytes
    FROM operator o JOIN build b ON b.id = o.build_id;
CREATE VIEW trials AS
    SELECT b.case_id, b.name AS build, t.trial, t.load_ns, t.first_run_ns, t.peak_bytes,
           c.load AS machine_load, c.steal
    FROM trial t JOIN build b ON b.id = t.build_id
    LEFT JOIN conditions c ON c.case_id = b.case_id AND c.trial = t.trial;
CREATE VIEW trial_figures AS
    SELECT b.case_id, b.name AS build, f.trial, f.name, f.value
    FROM trial_figure f JOIN build b ON b.id = f.build_id;
CREATE VIEW waits AS
    SELECT b.case_id, b.name AS build, w.trial, w.round, w.waited_ns
    FROM burst_wait w JOIN build b ON b.id = w.build_id;
CREATE VIEW runs AS
    SELECT b.case_id, b.name AS build, r.trial, r.run, r.round, r.profiled, r.latency_ns
    FROM run r JOIN build b ON b.id = r.build_id;
CREATE VIEW operator_times AS
    SELECT b.case_id, b.name AS build, t.trial, t.round, t.op_id, t.median_ns
    FROM operator_time t JOIN build b ON b.id = t.build_id;
CREATE VIEW output_errors AS
    SELECT b.case_id, b.name AS build, e.reference, e.output, e.sqnr_db, e.cosine, e.max_abs
    FROM output_error e JOIN build b ON b.id = e.build_id;
CREATE VIEW output_checks AS
    SELECT b.case_id, b.name AS build, c.reference, c.output, c.bulk_sqnr_db, c.not_finite,
           c.reference_not_finite
    FROM output_check c JOIN build b ON b.id = c.build_id;
CREATE VIEW tensor_errors AS
    SELECT b.case_id, b.name AS build, e.reference, e.op_id, e.tensor, e.sqnr_db, e.cosine,
           e.max_abs, e.added_db, e.inherited_db
    FROM tensor_error e JOIN build b ON b.id = e.build_id;
CREATE VIEW scores AS
    SELECT b.case_id, b.name AS build, s.metric, s.sample, s.value
    FROM score s JOIN build b ON b.id = s.build_id;
CREATE VIEW build_figures AS
    SELECT b.case_id, b.name AS build, f.name, f.value
    FROM build_figure f JOIN build b ON b.id = f.build_id;
CREATE VIEW operator_figures AS
    SELECT b.case_id, b.name AS build, f.op_id, f.name, f.value
    FROM operator_figure f JOIN build b ON b.id = f.build_id;
)sql";

}  // namespace opscope::storage
