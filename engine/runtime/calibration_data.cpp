#include "engine/runtime/calibration_data.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/core/random.h"
#include "engine/runtime/seeding.h"

namespace opscope::engine {
namespace {

size_t bytes_in(const Tensors& tensors) {
    size_t bytes = 0;
    for (const NamedTensor& input : flattened(tensors)) {
        bytes += input.tensor.type().bytes();
    }
    return bytes;
}

// Rows of a few bytes would agree by chance, so a batch of those counts as one sample.
std::set<uint64_t> sample_hashes(std::span<const Tensors> batches) {
    constexpr size_t kLeastBytes = 32;
    std::set<uint64_t> hashes;
    for (const Tensors& batch : batches) {
        const int64_t rows = batch_size(batch);
        const int64_t samples = bytes_in(batch) / rows < kLeastBytes ? 1 : rows;
        std::vector<uint64_t> own(samples);
        for (const NamedTensor& input : flattened(batch)) {
            const Shape& shape = input.tensor.shape();
            const int64_t parts = !shape.empty() && shape[0] == samples ? samples : 1;
            const size_t bytes = input.tensor.type().bytes() / parts;
            for (int64_t i = 0; i < samples; ++i) {
                const std::string_view row(input.tensor.data<char>() + i % parts * bytes, bytes);
                own[i] = random_bits(own[i], std::hash<std::string_view>{}(row));
            }
        }
        hashes.insert(own.begin(), own.end());
    }
    return hashes;
}

}  // namespace

std::vector<Tensors> drawn_batches(const Graph& graph, const Tensors& like, uint64_t seed) {
    constexpr size_t kMostBytes = size_t{256} << 20;
    std::vector<Tensors> batches(std::clamp<size_t>(kMostBytes / (bytes_in(like) + 1), 1, 8));
    for (size_t number = 0; number < batches.size(); ++number) {
        for (size_t i = 0; i < like.size(); ++i) {
            const Tensor& first = like[i].sequence ? like[i].sequence->front() : like[i].tensor;
            batches[number].push_back(
                seeded_value(graph, graph.inputs[i], first.shape(),
                             random_bits(seed_for(seed, "calibration"), number)));
        }
    }
    return batches;
}

std::vector<size_t> held_out_batches(std::span<const int64_t> samples) {
    constexpr int64_t kEnough = 128;
    const int64_t total = std::accumulate(samples.begin(), samples.end(), int64_t{0});
    const int64_t batches = std::ssize(samples);
    if (batches < 5 || total < 20) {
        return {};
    }
    const int64_t count = std::min((batches + 9) / 10, (kEnough * batches + total - 1) / total);
    std::vector<size_t> positions(count);
    for (int64_t i = 0; i < count; ++i) {
        positions[i] = (2 * i + 1) * batches / (2 * count);
    }
    return positions;
}

bool share_a_sample(std::span<const Tensors> some, std::span<const Tensors> others) {
    const std::set<uint64_t> seen = sample_hashes(some);
    return std::ranges::any_of(sample_hashes(others),
                               [&](uint64_t hash) { return seen.contains(hash); });
}

}  // namespace opscope::engine
