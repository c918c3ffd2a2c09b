#include "profiler/analysis/dataflow.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <string_view>

#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

// A type's name holds its width, as in "bf16" or "f8e4m3fn".
int element_bits(std::string_view dtype) {
    if (dtype == "bool") {
        return 8;
    }
    int bits = 0;
    for (size_t i = dtype.find_first_of("0123456789");
         i < dtype.size() && dtype[i] >= '0' && dtype[i] <= '9' && bits < 1000; ++i) {
        bits = bits * 10 + (dtype[i] - '0');
    }
    return bits;
}

/// What was last written under each tensor. A conversion may keep the name of what it converts, so
/// the type and the layout are part of a tensor's identity.
class Latest {
public:
    void set(const storage::TensorInfo& tensor, int value) { values_[key_of(tensor)] = value; }
    [[nodiscard]] int find(const storage::TensorInfo& tensor) const {
        const auto found = values_.find(key_of(tensor));
        return found == values_.end() ? -1 : found->second;
    }

private:
    using Key = std::tuple<std::string_view, std::string_view, std::string_view>;
    static Key key_of(const storage::TensorInfo& tensor) {
        return {tensor.name, tensor.dtype, tensor.layout};
    }

    std::map<Key, int> values_;
};

bool is_view(const storage::Operator& op) {
    return (op.implementation == "view" || op.implementation.ends_with("/view")) &&
           !op.inputs.empty() && !op.outputs.empty();
}

std::vector<Lifetime> lifetimes(const storage::Build& build) {
    std::vector<Lifetime> lives;
    std::vector<int> owners;  // for each result, views included, its place in `lives`, or -1
    std::vector<bool> read;
    Latest results;
    for (int id = 0; id < std::ssize(build.operators); ++id) {
        const storage::Operator& op = build.operators[id];
        for (const storage::TensorInfo& input : op.inputs) {
            if (const int result = results.find(input); result >= 0) {
                read[result] = true;
                if (owners[result] >= 0) {
                    lives[owners[result]].last = id;
                }
            }
        }
        for (int output = 0; output < std::ssize(op.outputs); ++output) {
            if (output == 0 && is_view(op)) {
                const int viewed = results.find(op.inputs[0]);
                owners.push_back(viewed < 0 ? -1 : owners[viewed]);
            } else if (op.phase == "update") {  // which writes over a state
                owners.push_back(-1);
            } else {
                owners.push_back(static_cast<int>(lives.size()));
                lives.push_back({id, output, id, tensor_bytes(op.outputs[output])});
            }
            results.set(op.outputs[output], static_cast<int>(read.size()));
            read.push_back(false);
        }
    }
    for (size_t result = 0; result < read.size(); ++result) {
        if (!read[result] && owners[result] >= 0) {
            lives[owners[result]].last = static_cast<int>(build.operators.size()) - 1;
        }
    }
    return lives;
}

}  // namespace

double tensor_bytes(const storage::TensorInfo& tensor) {
    double bits = element_bits(tensor.dtype);
    for (const int64_t size : tensor.shape) {
        bits *= static_cast<double>(std::max<int64_t>(size, 0));
    }
    return std::isfinite(bits) ? std::ceil(bits / 8) : 0;
}

std::vector<std::pair<int, int>> operator_edges(const storage::Build& build) {
    std::vector<std::pair<int, int>> edges;
    Latest writers;
    for (int id = 0; id < std::ssize(build.operators); ++id) {
        for (const storage::TensorInfo& input : build.operators[id].inputs) {
            if (const int writer = writers.find(input); writer >= 0) {
                edges.emplace_back(writer, id);
            }
        }
        for (const storage::TensorInfo& output : build.operators[id].outputs) {
            if (!output.name.empty()) {
                writers.set(output, id);
            }
        }
    }
    std::ranges::sort(edges);
    edges.erase(std::ranges::unique(edges).begin(), edges.end());
    return edges;
}

LiveMemory live_memory(const storage::Build& build) {
    LiveMemory memory;
    const std::vector<Lifetime> lives = lifetimes(build);
    // A generation lists its two phases' operators mixed, and runs one phase after the other.
    const auto stage = [&](int id) { return build.operators[id].phase == kDecodePhase ? 1 : 0; };
    std::vector<std::array<double, 2>> change(build.operators.size() + 1);
    for (const Lifetime& life : lives) {
        change[life.writer][stage(life.writer)] += life.bytes;
        change[life.last + 1][stage(life.writer)] -= life.bytes;
    }
    std::array<double, 2> live{};
    double most = 0;
    for (int id = 0; id < std::ssize(build.operators); ++id) {
        std::ranges::transform(live, change[id], live.begin(), std::plus{});
        memory.bytes.push_back(live[stage(id)]);
        memory.order.push_back(id);
        if (memory.bytes.back() > most) {
            most = memory.bytes.back();
            memory.peak = id;
        }
    }
    std::ranges::stable_sort(memory.order, {}, stage);
    for (const Lifetime& life : lives) {
        if (life.writer <= memory.peak && memory.peak <= life.last &&
            stage(life.writer) == stage(memory.peak)) {
            memory.at_peak.push_back(life);
        }
    }
    std::ranges::stable_sort(memory.at_peak, std::greater{}, &Lifetime::bytes);
    return memory;
}

}  // namespace opscope::profiler
