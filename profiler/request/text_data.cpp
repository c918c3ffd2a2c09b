#include "profiler/request/text_data.h"

#include <algorithm>
#include <numeric>

#include "common/text.h"
#include "engine/load_model.h"
#include "engine/runtime/inputs.h"
#include "profiler/protocol/tensor_files.h"
#include "profiler/request/runtimes.h"
#include "profiler/request/tokenizer.h"

namespace opscope::profiler {
namespace {

enum class TextInput : uint8_t { Ids, Mask, Types, Positions };

std::vector<TextInput> roles_of(const engine::Graph& graph) {
    std::vector<TextInput> roles;
    for (const engine::GraphInput& input : graph.inputs) {
        const std::string& name = graph.values[input.value].name;
        const auto has = [&](const char* part) {
            return to_lower(name).find(part) != std::string::npos;
        };
        TextInput role = TextInput::Ids;
        if (has("mask")) {
            role = TextInput::Mask;
        } else if (has("type") || has("segment")) {
            role = TextInput::Types;
        } else if (has("position")) {
            role = TextInput::Positions;
        }
        require(std::ranges::count(roles, role) == 0 &&
                    (!input.shape || input.shape->size() == 2) &&
                    (role != TextInput::Ids || is_integer(input.dtype)),
                "--text gives token ids, a mask, token types and positions, and the input '{}' is "
                "none of them; give --data",
                name);
        roles.push_back(role);
    }
    require(std::ranges::count(roles, TextInput::Ids) == 1, "--text: the model takes no token ids");
    return roles;
}

// What the model or the user fixes of the two axes.
struct TextShape {
    std::optional<int64_t> batch;
    std::optional<int64_t> length;
};

TextShape text_shape(const engine::GraphInput& ids, const Dims& dims) {
    const auto axes = ids.shape.value_or(std::vector<engine::Dimension>(2));
    TextShape shape{axes[0].size, axes[1].size};
    for (const auto& [name, size] : dims) {
        std::optional<int64_t>& axis =
            name == "batch" || name == axes[0].name ? shape.batch : shape.length;
        require(!axis && (&axis == &shape.batch || name == axes[1].name),
                "--dim {} names no dynamic dimension of the token ids", name);
        axis = size;
    }
    return shape;
}

engine::Tensor text_input(TextInput role, std::span<const std::vector<int64_t>> texts,
                          int64_t length) {
    std::vector<int64_t> values(texts.size() * length);
    for (size_t row = 0; row < texts.size() && role != TextInput::Types; ++row) {
        const std::span own = std::span(values).subspan(row * length, texts[row].size());
        if (role == TextInput::Ids) {
            std::ranges::copy(texts[row], own.begin());
        } else if (role == TextInput::Mask) {
            std::ranges::fill(own, 1);
        } else {
            std::iota(own.begin(), own.end(), 0);
        }
    }
    return engine::Tensor::integers({std::ssize(texts), length}, values);
}

}  // namespace

std::vector<engine::Tensors> text_batches(const engine::Graph& graph, const TextSource& source,
                                          const Experiment& experiment,
                                          const std::atomic<bool>& cancel) {
    constexpr int64_t kStep = 16;
    require(experiment.data.empty() && experiment.shapes.empty(),
            "--text gives the inputs, so drop --data and --shape");
    require(experiment.sweep.size() == 1, "--text takes one size for each --dim");
    const std::vector<TextInput> roles = roles_of(graph);
    const bool has_mask = std::ranges::count(roles, TextInput::Mask) > 0;
    const TextShape shape =
        text_shape(graph.inputs[std::ranges::find(roles, TextInput::Ids) - roles.begin()],
                   experiment.sweep[0]);
    const size_t batch = shape.batch.value_or(1);
    require(has_mask || (batch == 1 && !shape.length),
            "--text pads its lines to one length, and the model has no mask; give --data");
    const std::vector<std::string> lines = read_text_lines(source.file);
    Tokenizing how{.tokenizer = source.tokenizer.empty()
                                    ? tokenizer_beside(experiment.models.front())
                                    : fs::path(source.tokenizer),
                   .python = python_of(experiment.builds.front()),
                   .most_tokens = shape.length};
    std::vector<std::vector<int64_t>> texts = tokenize(lines, how, cancel);
    const int64_t limit =
        (shape.length ? shape.length : longest_input(how.tokenizer)).value_or(INT64_MAX);
    if (std::ranges::any_of(texts, [&](const auto& ids) { return std::ssize(ids) > limit; })) {
        how.most_tokens = limit;
        texts = tokenize(lines, how, cancel);
    }
    require(texts.size() >= batch, "{}: has {} lines, and a batch takes {}", source.file,
            texts.size(), batch);
    std::vector<engine::Tensors> batches;
    for (size_t first = 0; first + batch <= texts.size(); first += batch) {
        const auto own = std::span(texts).subspan(first, batch);
        const int64_t longest =
            std::ssize(*std::ranges::max_element(own, {}, &std::vector<int64_t>::size));
        const int64_t length = shape.length.value_or(
            std::min(has_mask ? (longest + kStep - 1) / kStep * kStep : longest, limit));
        require(longest > 0 && longest <= length,
                "{}: sample {} has {} tokens, and the model takes 1 to {}", source.file, first + 1,
                longest, length);
        engine::Tensors inputs;
        for (size_t i = 0; i < roles.size(); ++i) {
            inputs.push_back(
                {graph.values[graph.inputs[i].value].name, text_input(roles[i], own, length)});
        }
        batches.push_back(engine::bind_inputs(graph, inputs));
    }
    return batches;
}

size_t median_batch(std::span<const engine::Tensors> batches) {
    std::vector<size_t> positions(batches.size());
    std::iota(positions.begin(), positions.end(), 0);
    std::ranges::stable_sort(positions, {}, [&](size_t i) {
        return batches[i].empty() ? 0 : batches[i].front().tensor.type().count();
    });
    return positions[positions.size() / 2];
}

Experiment with_text(Experiment experiment, const TextSource& source, const fs::path& folder,
                     const std::atomic<bool>& cancel) {
    constexpr size_t kMostBatches = 128;
    require(experiment.models.size() == 1, "--text is for one model; give others as model=...");
    require(experiment.labels.empty(), "--labels needs --data, since --text times one batch");
    std::vector<engine::Tensors> batches =
        text_batches(engine::load_model(experiment.models.front(), /*for_others=*/true), source,
                     experiment, cancel);
    const auto timed = batches.begin() + median_batch(batches);
    save_data_set({timed, 1}, folder / "timed");
    batches.erase(timed);
    experiment.data = (folder / "timed/0").string();
    experiment.sweep = {{}};
    if (experiment.calibration_data.empty() && !batches.empty()) {
        std::vector<engine::Tensors> spread(std::min(batches.size(), kMostBatches));
        for (size_t i = 0; i < spread.size(); ++i) {
            spread[i] = batches[i * batches.size() / spread.size()];
        }
        experiment.calibration_data = (folder / "others").string();
        save_data_set(spread, experiment.calibration_data);
    }
    return experiment;
}

}  // namespace opscope::profiler
