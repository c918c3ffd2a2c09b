#include "app/gui/tuning_dialog.h"

#include "app/gui/task_fields.h"
#include "common/text.h"
#include "profiler/report/report.h"
#include "profiler/tune/tune.h"

namespace opscope::gui {
namespace {

using Measure = profiler::Budget::Measure;

std::vector<views::TaskField> tuning_fields(const QString& model) {
    const auto choice = [](const QString& words, Measure measure) {
        return std::pair(words, views::qs(name_of(measure)));
    };
    return {
        model_field(model),
        arrays_field("data", QObject::tr("Real inputs"), {},
                     QObject::tr("Samples stacked along the first axis")),
        {"text",
         QObject::tr("Or text"),
         FieldKind::InputFile,
         {},
         QObject::tr("A sample on each line, for a model with a tokenizer.json"),
         {{QObject::tr("Text"), "*.txt"}}},
        {"measure",
         QObject::tr("Accuracy to keep"),
         FieldKind::Choice,
         {},
         {},
         {choice(QObject::tr("Cosine similarity of at least"), Measure::Cosine),
          choice(QObject::tr("SQNR, in dB, of at least"), Measure::Sqnr),
          choice(QObject::tr("A drop in the score, in points, of at most"), Measure::Drop),
          choice(QObject::tr("KL divergence of at most"), Measure::Kl)}},
        {"limit", QObject::tr("Limit"), FieldKind::Text, {}, QObject::tr("0.999 for a cosine")},
        arrays_field("labels", QObject::tr("Labels"), {},
                     QObject::tr("Only for a drop in the score")),
        {"runtime",
         QObject::tr("It will run on"),
         FieldKind::Choice,
         {},
         {},
         {{"Opscope", ""}, {"ONNX Runtime", "onnxruntime"}, {"OpenVINO", "openvino"}}},
        {"threads", QObject::tr("Threads"), FieldKind::Text, {}, QObject::tr("One for each core")},
        seconds_field(QObject::tr("Seconds"), profiler::kTuneSeconds),
        profile_field("tuned.opscope"),
        {"save",
         QObject::tr("Save the model as"),
         FieldKind::OutputFile,
         {},
         QObject::tr("Optional"),
         {{QObject::tr("ONNX model"), "onnx"}}}};
}

// The default suits only a cosine. As an SQNR or a KL, it would let anything pass.
std::string limit_of(const views::TaskValues& values) {
    const bool is_cosine = values.at("measure") == name_of(Measure::Cosine);
    require(is_cosine || !values.at("limit").empty(), "give a limit");
    return values.at("limit").empty() ? "0.999" : values.at("limit");
}

profiler::Budget budget_of(const views::TaskValues& values) {
    profiler::Budget budget;
    for (const Measure measure : {Measure::Sqnr, Measure::Drop, Measure::Kl}) {
        budget.measure = values.at("measure") == name_of(measure) ? measure : budget.measure;
    }
    const std::optional<double> limit = parse_number(limit_of(values));
    require(limit.has_value(), "the limit must be a number, with a point before its decimals");
    budget.limit = limit.value_or(0);
    return budget;
}

views::Task tuning_task(const views::TaskValues& values) {
    QStringList command = command_start("tune", values);
    require(values.at("data").empty() != values.at("text").empty(),
            "give either real inputs or text");
    std::vector<std::string> keys;
    for (const std::string key : {"runtime", "threads"}) {
        if (!values.at(key).empty()) {
            keys.push_back(key + "=" + values.at(key));
        }
    }
    const profiler::Experiment experiment{.models = {values.at("model")},
                                          .builds = profiler::parse_builds({join(keys, ",")}, 0),
                                          .data = values.at("data"),
                                          .labels = values.at("labels"),
                                          .seconds = seconds_of(values)};
    const profiler::TuneRequest tuning{
        .text = {values.at("text")}, .budget = budget_of(values), .save = values.at("save")};
    add_flag(command, "--" + views::qs(values.at("measure")), limit_of(values));
    add_flag(command, "--build", join(keys, ","));
    for (const char* key : {"data", "text", "labels", "seconds", "save", "output"}) {
        add_flag(command, QString("--") + key, values.at(key));
    }
    return {command,
            {.experiments = {experiment}, .output = values.at("output")},
            [tuning](const auto& request, const auto& cancel, const auto& on_progress) {
                profiler::TuneRequest whole = tuning;
                whole.recording = request;
                profiler::RecordOutcome outcome = profiler::tune(whole, cancel, on_progress);
                if (!whole.save.empty() &&
                    !profiler::tuning_of(profiler::open_profile(outcome.path).profile)->met) {
                    outcome.failures.push_back("no mix is faster within the limit, so " +
                                               whole.save.string() + " was not written");
                }
                return outcome;
            }};
}

}  // namespace

views::TaskDialog* tuning_dialog(const QString& model, QWidget* parent) {
    return new views::TaskDialog(
        QObject::tr("Tune a model"),
        QObject::tr(
            "Finds the fastest mix of quantized and f32 layers that keeps the accuracy that "
            "you ask for, and confirms it on held-out samples."),
        tuning_fields(model), tuning_task, parent);
}

}  // namespace opscope::gui
