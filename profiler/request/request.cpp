#include "profiler/request/request.h"

#include <algorithm>

#include "common/error.h"
#include "common/sizes.h"
#include "engine/runtime/training.h"
#include "engine/zoo/single_operator.h"
#include "engine/zoo/zoo.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {
namespace {

using Splitter = std::vector<std::string> (*)(std::string_view);

std::vector<std::string> at_commas(std::string_view text) {
    return split(text, ",");
}

// Splits NAME=SIZES at the last equals sign, since a model's names may hold one.
std::pair<std::string, std::vector<int64_t>> named_sizes(const std::string& text,
                                                         Splitter pieces_of, std::string_view flag,
                                                         std::string_view example) {
    const size_t equals = text.rfind('=');
    std::vector<int64_t> sizes;
    for (const std::string& piece : pieces_of(text.substr(equals + 1))) {
        sizes.push_back(parse_integer(piece).value_or(-1));
        require(sizes.back() >= 0, "{} {}: '{}' is not a size; write it as {}", flag, text, piece,
                example);
    }
    return {equals == std::string::npos ? "" : std::string(trim(text.substr(0, equals))), sizes};
}

void check_training(const Experiment& experiment, const engine::OptionMap& settings) {
    engine::parse_training(settings);
    require(!settings.contains("learning-rate"),
            "a recording takes no learning rate: it is 0, so that every step is the same");
    require(experiment.labels.empty(),
            "--labels scores inference, and a recorded step needs none; drop it, or --train");
    for (const BuildSpec& build : experiment.builds) {
        require(!build.is_quantized(),
                "build '{}': int8 layers cannot be trained; drop --train, or the key quant",
                build.name);
    }
}

}  // namespace

std::map<std::string, std::string> training_for(std::map<std::string, std::string> settings,
                                                const std::string& model) {
    if (is_single_operator(model)) {
        settings.emplace("input-gradients", "on");
    }
    return settings;
}

bool is_single_operator(const std::string& model) {
    return model.starts_with(engine::kOperatorPrefix);
}

bool is_path(const std::string& model) {
    return !model.empty() && !is_single_operator(model) && !model.starts_with(engine::kZooPrefix);
}

bool Experiment::times_preparing() const {
    return std::ranges::any_of(
        builds, [](const BuildSpec& build) { return build.options.contains("batch"); });
}

void Experiment::check() const {
    require(seconds > 0 && seconds < 1e7, "--seconds {} is not valid; give a positive time",
            seconds);
    for (const std::string& model : models) {
        for (const BuildSpec& build : builds) {
            for_model(build, model, training.has_value());
        }
    }
    check_generation(*this);
    if (training) {
        check_training(*this, *training);
    }
    require(attributes.empty() || std::ranges::any_of(models, is_single_operator),
            "--attr is for a model op:TYPE");
    require(labels.empty() || !data.empty(),
            "--labels needs the samples that they belong to; give them with --data");
    require(labels.empty() || shapes.empty() || std::ranges::all_of(models, is_single_operator),
            "with --labels the data gives the shapes; drop --shape, and set the batch with --dim");
    require(metric.empty() || !labels.empty(), "--metric needs --labels");
    require(metric.empty() || metric == "top1" || metric == "span",
            "--metric {} is not valid; choose top1 or span", metric);
    if (!std::ranges::all_of(models, is_single_operator)) {
        parse_shapes(shapes);
    }
}

Shapes parse_shapes(const std::vector<std::string>& texts) {
    Shapes shapes;
    for (const std::string& text : texts) {
        const auto entry = named_sizes(text, size_words, "--shape", "INPUT=1x3x224x224");
        require(shapes.insert(entry).second, "--shape is given twice for input '{}'", entry.first);
    }
    return shapes;
}

std::vector<Dims> parse_sweep(const std::vector<std::string>& texts) {
    std::vector<Dims> sweep(1);
    for (const std::string& text : texts) {
        const auto [name, sizes] = named_sizes(text, at_commas, "--dim", "batch=1,8,32");
        require(!name.empty(), "--dim {} names no dimension; write it as batch=1,8,32", text);
        require(!sweep[0].contains(name), "--dim is given twice for '{}'", name);
        std::vector<Dims> wider;
        for (const Dims& dims : sweep) {
            for (const int64_t size : sizes) {
                wider.emplace_back(dims)[name] = size;
            }
        }
        sweep = wider;
    }
    return sweep;
}

double parse_tolerance(const std::string& text) {
    const bool percent = text.ends_with('%');
    const double value = parse_number(text.substr(0, text.size() - (percent ? 1 : 0))).value_or(0);
    const double tolerance = percent ? value / 100 : value;
    require(tolerance > 0 && tolerance < 1,
            "--tolerance {} is not valid; give a share above 0% and below 100%, such as 1%", text);
    return tolerance;
}

}  // namespace opscope::profiler
