#include "profiler/tune/samples.h"

#include <algorithm>
#include <numeric>

#include "common/text.h"
#include "engine/core/random.h"
#include "engine/runtime/inputs.h"
#include "profiler/protocol/tensor_files.h"

namespace opscope::profiler {

namespace {

// One for each row, of all that the inputs have for it.
std::vector<uint64_t> sample_hashes(const engine::Tensors& batch) {
    std::vector<uint64_t> hashes(engine::batch_size(batch));
    for (const engine::NamedTensor& input : batch) {
        const std::string_view bytes(input.tensor.data<char>(), input.tensor.type().bytes());
        const engine::Shape& shape = input.tensor.shape();
        const size_t rows = !shape.empty() && shape[0] == std::ssize(hashes) ? shape[0] : 1;
        for (size_t row = 0; row < hashes.size(); ++row) {
            const size_t size = bytes.size() / rows;
            hashes[row] = engine::random_bits(
                hashes[row], std::hash<std::string_view>{}(bytes.substr(row % rows * size, size)));
        }
    }
    return hashes;
}

bool is_mask(const std::string& name) {
    return to_lower(name).find("mask") != std::string::npos;
}

std::set<size_t> fixed_outputs_of(const engine::Graph& graph) {
    const bool mask_grows = std::ranges::any_of(graph.inputs, [&](const engine::GraphInput& input) {
        return is_mask(graph.values[input.value].name) && input.shape && input.shape->size() == 2 &&
               !input.shape->back().size;
    });
    std::set<size_t> fixed;
    for (size_t output = 0; output < graph.outputs.size() && mask_grows; ++output) {
        if (graph.outputs[output].has_fixed_width) {
            fixed.insert(output);
        }
    }
    return fixed;
}

}  // namespace

std::vector<size_t> SampleSplit::calibrating_rows(size_t batch) const {
    const std::vector<uint64_t> hashes = sample_hashes(batches_[batch]);
    std::vector<size_t> rows;
    for (size_t row = 0; std::cmp_less(row, samples_[batch]); ++row) {
        if (calibrating_hashes_.contains(hashes[row])) {
            rows.push_back(row);
        }
    }
    return rows;
}

void SampleSplit::set_aside_calibrating(const engine::Graph& graph) {
    for (const engine::Tensors& batch :
         engine::read_batches(graph, given_calibration_, engine::batch_size(batches_[0]))) {
        std::ranges::copy(sample_hashes(batch),
                          std::inserter(calibrating_hashes_, calibrating_hashes_.end()));
    }
    std::erase_if(order_, [&](size_t number) {
        return std::ssize(calibrating_rows(number)) == samples_[number];
    });
    require(order_.size() >= 2,
            "{}: has the data's own samples, which leaves none to search and validate on; drop "
            "--calibrate, and a fifth of the data calibrates",
            given_calibration_);
}

SampleSplit::SampleSplit(const engine::Graph& graph, const TuneRequest& request, fs::path folder,
                         const std::atomic<bool>& cancel)
    : folder_(std::move(folder)), fixed_outputs_(fixed_outputs_of(graph)) {
    constexpr size_t kFewestBatches = 5;
    constexpr size_t kMostCalibrating = 128;
    const Experiment& experiment = request.recording.experiments.at(0);
    if (request.text.file.empty()) {
        require(!experiment.data.empty(),
                "an error is measured on real inputs; give --data or --text");
        batches_ =
            engine::read_batches(graph, experiment.data,
                                 engine::data_set_batch(graph, experiment.sweep.at(0)), &samples_);
    } else {
        batches_ = text_batches(graph, request.text, experiment, cancel);
        samples_.assign(batches_.size(), engine::batch_size(batches_[0]));
    }
    require(batches_.size() >= kFewestBatches,
            "the data has {} batch{}, and it takes {} to calibrate, search and validate on "
            "separate ones",
            batches_.size(), batches_.size() == 1 ? "" : "es", kFewestBatches);
    if (!experiment.labels.empty()) {
        labels_.emplace(experiment.labels, experiment.metric);
        const int64_t samples = std::accumulate(samples_.begin(), samples_.end(), int64_t{0});
        require(samples == labels_->count(), "{}: has {} labels, and the data has {} samples",
                experiment.labels, labels_->count(), samples);
    }
    order_.resize(batches_.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {},
                      [&](size_t i) { return engine::random_bits(request.recording.seed, i); });
    given_calibration_ = experiment.calibration_data;
    if (given_calibration_.empty()) {
        calibrating_ = std::min(order_.size() / 5, kMostCalibrating);
    } else {
        set_aside_calibrating(graph);
    }
    save_data_set({&batches_[median_batch(batches_)], 1}, folder_ / "timed");
}

std::string SampleSplit::calibration(size_t most) const {
    if (!given_calibration_.empty()) {
        return given_calibration_;
    }
    std::vector<engine::Tensors> chosen(std::min(most, calibrating_));
    for (size_t i = 0; i < chosen.size(); ++i) {
        chosen[i] = batches_[order_[i]];
    }
    save_data_set(chosen, folder_ / "calibration");
    return (folder_ / "calibration").string();
}

std::vector<Batch> SampleSplit::saved(size_t half, size_t most) const {
    std::vector<Batch> batches;
    for (size_t place = calibrating_ + half; place < order_.size() && batches.size() < most;
         place += 2) {
        const size_t number = order_[place];
        const engine::Tensors& inputs = batches_[number];
        Batch batch{.inputs = save_tensors(inputs, folder_, fmt::format("{}-", number)),
                    .rows = engine::batch_size(inputs),
                    .samples = samples_[number],
                    .left_out = calibrating_rows(number),
                    .fixed_outputs = fixed_outputs_};
        for (const engine::NamedTensor& input : inputs) {
            if (is_mask(input.name) && input.tensor.type().rank() == 2) {
                batch.mask = input.tensor;
            }
        }
        if (labels_) {
            const int64_t first =
                std::accumulate(samples_.begin(), samples_.begin() + number, int64_t{0});
            batch.labels = std::make_shared<Labels>(labels_->part(first, batch.samples));
        }
        batches.push_back(std::move(batch));
    }
    return batches;
}

}  // namespace opscope::profiler
