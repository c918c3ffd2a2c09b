#include "app/gui/follow_ups.h"

#include <set>

#include "app/gui/task_fields.h"
#include "common/child.h"
#include "common/text.h"
#include "engine/core/options.h"
#include "profiler/explain/explain.h"
#include "profiler/recording/file_hashes.h"
#include "profiler/report/build_text.h"
#include "profiler/statistics/tokens.h"
#include "storage/traces/import.h"

namespace opscope::gui {
namespace {

using views::qs;

const views::Entry& entry_of(const FollowUp& follow_up, size_t side) {
    return follow_up.pairing->sides.at(side).entry;
}

size_t last_side(const FollowUp& follow_up) {
    return follow_up.pairing->sides.size() - 1;
}

// A profile has only a file's name and its hash. That file may well lie beside it, and so may
// another of that name.
std::string path_beside(const views::Entry& entry, const std::string& name,
                        const storage::Build& build) {
    std::string otherwise = name;
    for (const fs::path& path : {entry.file->source.parent_path() / name, fs::path(name)}) {
        std::error_code ignored;
        if (fs::is_regular_file(path, ignored)) {
            if (profiler::FileHashes().of_model(path.string()) == build.model_hash) {
                return path.string();
            }
            otherwise = "FOLDER/" + name;
        }
    }
    return otherwise;
}

// The first that has no model of its own, if any has none.
const storage::Build& plain_build(const storage::Case& model_case) {
    const auto found = std::ranges::find_if(model_case.builds, [](const storage::Build& build) {
        return !build.options.contains("model");
    });
    return found == model_case.builds.end() ? model_case.builds.front() : *found;
}

std::string model_of(const FollowUp& follow_up) {
    const views::Entry& entry = entry_of(follow_up, 0);
    require(!storage::is_imported(*entry.build) && !profiler::generates(*entry.build) &&
                entry.model_case == entry_of(follow_up, last_side(follow_up)).model_case,
            "this needs builds that were recorded together, and neither a trace nor a generation");
    require(!entry.model_case->model.starts_with("op:"),
            "this needs a model, and not a single operator");
    return follow_up.recorded
               ? follow_up.recorded->models.at(0)
               : path_beside(entry, entry.model_case->model, plain_build(*entry.model_case));
}

storage::Properties keys_of(const FollowUp& follow_up, size_t side) {
    const views::Entry& entry = entry_of(follow_up, side);
    for (const profiler::BuildSpec& spec :
         follow_up.recorded ? follow_up.recorded->builds : std::vector<profiler::BuildSpec>{}) {
        if (spec.name == entry.build->name) {
            return profiler::typed_keys(spec);
        }
    }
    require(!entry.build->options.contains("worker") && !entry.build->options.contains("python"),
            "build '{}' has a worker or a Python of its own, and a profile holds no paths; record "
            "it again from this window",
            entry.build->name);
    storage::Properties keys = profiler::recorded_keys(entry.file->profile, *entry.build);
    if (keys.contains("model")) {
        keys["model"] = path_beside(entry, keys["model"], *entry.build);
    }
    return keys;
}

views::TaskField build_field(const char* key, const QString& title, const std::string& name,
                             const storage::Properties& keys) {
    return {key, title, FieldKind::Text, qs(profiler::spec_text(name, keys))};
}

std::vector<views::TaskField> input_fields(const FollowUp& follow_up, const std::string& model) {
    const profiler::Experiment known = follow_up.recorded.value_or(profiler::Experiment{});
    return {model_field(qs(model)),
            arrays_field("data", QObject::tr("Input data"), qs(known.data),
                         QObject::tr("Optional; without it, inputs are generated"))};
}

std::vector<views::TaskField> pair_fields(const FollowUp& follow_up) {
    require(!follow_up.is_remote,
            "these builds ran on another machine, and this would measure them on yours");
    std::vector<views::TaskField> fields = input_fields(follow_up, model_of(follow_up));
    fields.push_back(
        arrays_field("calibrate", QObject::tr("Calibration data"),
                     qs(follow_up.recorded ? follow_up.recorded->calibration_data : ""),
                     QObject::tr("Optional; sets the ranges of int8 builds")));
    for (size_t side = 0; side <= last_side(follow_up); ++side) {
        fields.push_back(build_field(side == 0 ? "baseline" : "candidate",
                                     side == 0 ? QObject::tr("Baseline") : QObject::tr("Candidate"),
                                     entry_of(follow_up, side).build->name,
                                     keys_of(follow_up, side)));
    }
    return fields;
}

// The same case again, with the builds that the dialog has.
views::Task task_of(const char* name, const FollowUp& follow_up, views::TaskValues values) {
    const storage::Case& model_case = *entry_of(follow_up, 0).model_case;
    QStringList command = command_start(name, values);
    profiler::Experiment experiment{.models = {values["model"]},
                                    .data = values["data"],
                                    .calibration_data = values["calibrate"]};
    for (const storage::TensorInfo& input : model_case.inputs) {
        if (!input.shape.empty() && experiment.data.empty()) {
            add_flag(command, "--shape",
                     experiment.shapes.emplace_back(input.name + "=" + shape_text(input.shape)));
        }
    }
    add_flag(command, "--data", experiment.data);
    add_flag(command, "--calibrate", experiment.calibration_data);
    std::vector<std::string> builds;
    for (const char* key : {"baseline", "candidate", "kept"}) {
        if (values.contains(key)) {
            add_flag(command, "--build", builds.emplace_back(values[key]));
        }
    }
    experiment.builds = profiler::parse_builds(builds, 0);
    if (model_case.train && !builds.empty()) {
        command << "--train";
        for (const auto& [key, value] : experiment.training.emplace(model_case.training)) {
            add_flag(command, "--" + qs(key), value);
        }
    }
    if (values.contains("seconds")) {
        experiment.seconds = seconds_of(values);
        add_flag(command, "--seconds", values["seconds"]);
    }
    add_flag(command, "--output", values["output"]);
    return {command, {.experiments = {experiment}, .output = values["output"]}};
}

void add_nodes(QStringList& command, const std::vector<std::string>& nodes) {
    for (const std::string& node : nodes) {
        command << "--node=" + qs(node);
    }
}

QString selection_words(const FollowUp& follow_up) {
    require(!follow_up.nodes.empty(), "select an operator first");
    return QObject::tr("the selected %1").arg(views::counted(follow_up.nodes.size(), "node"));
}

}  // namespace

std::vector<std::string> selected_nodes(const views::Workspace& workspace) {
    std::set<std::string> nodes;
    for (const int row : workspace.selection().rows) {
        const std::vector<std::string>& own = workspace.pairing()->comparison.rows[row].nodes;
        nodes.insert(own.begin(), own.end());
    }
    return {nodes.begin(), nodes.end()};
}

views::TaskDialog* explaining_dialog(const FollowUp& follow_up, QWidget* parent) {
    require(!follow_up.pairing->alone(), "choose a baseline and a candidate first");
    std::vector<views::TaskField> fields = pair_fields(follow_up);
    fields.push_back(
        seconds_field(QObject::tr("Seconds for each round"), profiler::kExplainSeconds));
    fields.push_back(profile_field("explained.opscope"));
    const auto plan = [follow_up](const views::TaskValues& values) {
        views::Task task = task_of("explain", follow_up, values);
        add_nodes(task.command, follow_up.nodes);
        task.runner = [nodes = follow_up.nodes](const auto& request, const auto& cancel,
                                                const auto& on_progress) {
            return profiler::explain(request, nodes, cancel, on_progress);
        };
        return task;
    };
    return new views::TaskDialog(
        QObject::tr("Find the cause"),
        QObject::tr("Measures the baseline with one of the candidate's changes at a time, in %1.")
            .arg(follow_up.nodes.empty() ? QObject::tr("the whole model")
                                         : selection_words(follow_up)),
        std::move(fields), plan, parent);
}

views::TaskDialog* keeping_dialog(const FollowUp& follow_up, QWidget* parent) {
    const QString about = QObject::tr("Records the builds again, beside one that keeps %1 in f32.")
                              .arg(selection_words(follow_up));
    std::vector<views::TaskField> fields = pair_fields(follow_up);
    storage::Properties keys = keys_of(follow_up, last_side(follow_up));
    std::vector<engine::NodeRule> rules = engine::parse_options(keys).rules;
    const size_t before = rules.size();
    for (const auto& [key, plain] : {std::pair("quant", "none"), std::pair("precision", "f32")}) {
        const bool is_narrow = (keys.contains(key) && keys.at(key) != plain) ||
                               std::ranges::count(rules, key, &engine::NodeRule::key) > 0;
        for (const std::string& node : is_narrow ? follow_up.nodes : std::vector<std::string>{}) {
            rules.push_back({key, node, plain});
        }
    }
    require(rules.size() > before, "this needs a build that sets quant or precision");
    keys[engine::kRulesKey] = engine::rules_text(rules);
    const std::string& name = entry_of(follow_up, last_side(follow_up)).build->name;
    fields.push_back(build_field("kept", QObject::tr("New build"),
                                 name.starts_with("kept") ? name + "-more" : "kept", keys));
    fields.push_back(seconds_field(QObject::tr("Seconds"), profiler::Experiment{}.seconds));
    fields.push_back(profile_field("kept.opscope"));
    return new views::TaskDialog(
        QObject::tr("Keep in f32 and measure again"), about, std::move(fields),
        [follow_up](const views::TaskValues& values) {
            return task_of("record", follow_up, values);
        },
        parent);
}

views::TaskDialog* extracting_dialog(const FollowUp& follow_up, QWidget* parent) {
    const std::string model = model_of(follow_up);
    const storage::Properties keys = keys_of(follow_up, last_side(follow_up));
    std::vector<views::TaskField> fields =
        input_fields(follow_up, keys.contains("model") ? keys.at("model") : model);
    fields.push_back({"output",
                      QObject::tr("Save as"),
                      FieldKind::OutputFile,
                      QDir::current().filePath("part.onnx"),
                      {},
                      {{QObject::tr("ONNX model"), "onnx"}}});
    // The command does it, so that the model's weights never enter the window's process.
    const auto plan = [follow_up](const views::TaskValues& values) {
        views::Task task = task_of("extract", follow_up, values);
        add_nodes(task.command, follow_up.nodes);
        task.runner = [words = task.command.mid(1)](const profiler::RecordRequest& request,
                                                    const auto& cancel, const auto&) {
            ChildSetup setup{{request.program.string()}};
            for (const QString& word : request.force ? words + QStringList{"--force"} : words) {
                setup.command.push_back(word.toStdString());
            }
            const Finished finished = run_to_end(setup, cancel);
            require(finished.status == 0, "{}", last_lines(finished.errors));
            return profiler::RecordOutcome{.path = request.output};
        };
        return task;
    };
    return new views::TaskDialog(QObject::tr("Extract"),
                                 QObject::tr("Saves %1 with their weights as a model of their own.")
                                     .arg(selection_words(follow_up)),
                                 std::move(fields), plan, parent);
}

}  // namespace opscope::gui
