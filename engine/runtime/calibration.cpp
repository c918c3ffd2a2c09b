#include "engine/runtime/calibration.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "engine/core/conversion.h"
#include "engine/ops/fused.h"
#include "engine/runtime/model.h"

namespace opscope::engine {
namespace {

// A tensor that is to be calibrated, as one run has left it.
struct Sighting {
    std::string name;
    Tensor data;
    const Options* reader = nullptr;  // whose keys choose the method
    bool by_channel = false;
};

using Visit = std::function<void(const Sighting&)>;
/// Runs all batches.
using Sweep = std::function<void(const Visit&)>;

// Visits each tensor that an int8 layer would read, once in each run. Layers that read one tensor
// share its range, which is by the method of the first that is quantized.
void visit_activations(Plan& plan, const Options& asked, const Visit& visit) {
    const bool smooths = asked.anywhere([](const Options& own) { return own.smooth > 0; });
    const auto is_layer = [](const Node& node) {
        return node.op == kDense || node.op == "Conv" || node.op == kFusedConv;
    };
    std::map<ValueId, const Options*> readers;
    for (const Node& node : plan.graph().nodes) {
        if (is_layer(node)) {
            const Options*& reader = readers[node.inputs[kData]];
            reader =
                reader != nullptr && has_static_ranges(*reader) ? reader : &asked.of(node.sources);
        }
    }
    for (size_t step = 0; step < plan.steps().size(); ++step) {
        const Node& node = plan.graph().nodes[step];
        if (const auto reader = is_layer(node) ? readers.extract(node.inputs[kData])
                                               : decltype(readers)::node_type{}) {
            const Tensor& constant = plan.steps()[step].weights[kData];
            Sighting seen{plan.graph().values[reader.key()].name,
                          constant.exists() ? constant : plan.tensor(reader.key()), reader.mapped(),
                          smooths && node.op == kDense};
            // A layer of a 16-bit file reads a rounded copy, whose name ends in its type.
            if (seen.data.type().dtype != DType::F32) {
                seen.name.erase(seen.name.rfind(':'));
                seen.data = cast(seen.data, DType::F32);
            }
            visit(seen);
        }
        plan.run_step(step);
    }
}

// False if an element is not finite.
bool widen(Range& range, const Sighting& seen) {
    const std::span<const float> values = seen.data.span<float>();
    bool finite = true;
    for (const float value : values) {
        range.low = std::min(range.low, value);
        range.high = std::max(range.high, value);
        finite = finite && std::isfinite(value);
    }
    if (seen.by_channel && !values.empty()) {
        const size_t channels = seen.data.shape().back();
        range.lows.resize(channels);
        range.highs.resize(channels);
        for (size_t first = 0; first < values.size(); first += channels) {
            for (size_t i = 0; i < channels; ++i) {
                range.lows[i] = std::min(range.lows[i], values[first + i]);
                range.highs[i] = std::max(range.highs[i], values[first + i]);
            }
        }
    }
    return finite;
}

Ranges ranges_in(const Sweep& sweep) {
    Ranges ranges;
    std::map<std::string, const Options*> readers;
    std::set<std::string> spoiled;
    sweep([&](const Sighting& seen) {
        readers[seen.name] = seen.reader;
        if (!widen(ranges[seen.name], seen)) {
            spoiled.insert(seen.name);
        }
    });
    std::erase_if(ranges, [&](const auto& entry) { return spoiled.contains(entry.first); });
    std::map<std::string, Histogram> histograms;
    for (const auto& [name, range] : ranges) {
        if (readers[name]->calibration != Calibration::MinMax) {
            histograms.emplace(name, range);
        }
    }
    if (!histograms.empty()) {
        sweep([&](const Sighting& seen) {
            if (const auto found = histograms.find(seen.name); found != histograms.end()) {
                found->second.add(seen.data.span<float>());
            }
        });
    }
    for (const auto& [name, histogram] : histograms) {
        const Options& reader = *readers[name];
        const Range clipped = reader.calibration == Calibration::Entropy
                                  ? histogram.by_entropy(reader.quant)
                                  : histogram.by_percentile();
        ranges[name].low = clipped.low;
        ranges[name].high = clipped.high;
    }
    return ranges;
}

std::span<const Tensors> batches_in_use(std::span<const Tensors> batches, const Options& options) {
    require(options.calibration_batches <= std::ssize(batches),
            "calibration-batches={}, and there are only {}; give more with --calibrate",
            options.calibration_batches, batches.size());
    return options.calibration_batches > 0 ? batches.first(options.calibration_batches) : batches;
}

Options in_float(Options options) {
    options.quant = Quantization::None;
    options.smooth = 0;
    options.precision = DType::F32;
    options.tf32 = false;
    options.static_batch = false;
    options.kernels = Kernels::Library;  // which join no layers, and so write every input of one
    options.keep_f32.clear();
    // These decide whether a node of a 16-bit file runs natively, and so which tensor it reads.
    std::erase_if(options.rules, [](const NodeRule& rule) {
        return rule.key != "fusion" && rule.key != "backend";
    });
    return options;
}

// Running sums over the bins, with which a divergence costs one step for each level.
class Divergence {
public:
    explicit Divergence(const std::vector<double>& counts) : counts_(counts), before_(1) {
        for (const double count : counts) {
            const Sums last = before_.back();
            before_.push_back({last.count + count, last.filled + (count > 0 ? 1 : 0),
                               last.information + information(count)});
        }
    }

    // Between P, the bins from `first` to `last` with the tails added to both ends, and Q, those
    // bins merged into levels, each spread evenly over its bins that are not empty.
    [[nodiscard]] double of(int first, int last) const {
        constexpr int kLevels = 255;
        constexpr double kEmpty = 1e-4;  // what Q gives a level that only a tail fills
        const double total = before_.back().count;
        const double inside = before_[last + 1].count - before_[first].count;
        const std::array tails{before_[first].count, total - before_[last + 1].count};
        double sum = before_[last + 1].information - before_[first].information;
        sum += information(counts_[first] + tails[0]) - information(counts_[first]);
        sum += information(counts_[last] + tails[1]) - information(counts_[last]);
        for (int level = 0; level < kLevels; ++level) {
            const Sums& low = before_[first + (last + 1 - first) * level / kLevels];
            const Sums& high = before_[first + (last + 1 - first) * (level + 1) / kLevels];
            const double count = high.count - low.count;
            const double mass =
                count + (level == 0 ? tails[0] : 0) + (level == kLevels - 1 ? tails[1] : 0);
            sum -= mass * std::log(count > 0 ? count / (high.filled - low.filled) : kEmpty);
        }
        // Q is not made to sum to 1. If it were, a window that clips all but one value would
        // seem to lose nothing.
        return inside > 0 ? sum / total : INFINITY;
    }

private:
    struct Sums {
        double count = 0;
        double filled = 0;
        double information = 0;
    };

    static double information(double count) { return count > 0 ? count * std::log(count) : 0; }

    std::span<const double> counts_;
    std::vector<Sums> before_;
};

}  // namespace

Histogram::Histogram(const Range& range)
    : range_{range.low, range.high},
      width_(std::max({-double{range.low}, double{range.high}, 1e-300}) / (kHalf + 0.5)),
      counts_(kBins) {}

int Histogram::bin_of(float value) const {
    return static_cast<int>(std::clamp(value / width_ + (kHalf + 0.5), 0.0, kBins - 1.0));
}

void Histogram::add(std::span<const float> values) {
    for (const float value : values) {
        ++(value == 0 ? zeros_ : counts_[bin_of(value)]);
    }
}

Range Histogram::spanning(int first, int last) const {
    return {std::max(range_.low, static_cast<float>((first - kHalf - 0.5) * width_)),
            std::min(range_.high, static_cast<float>((last - kHalf + 0.5) * width_))};
}

Range Histogram::by_percentile() const {
    constexpr double kTail = 1e-4;
    const double spared = kTail * std::accumulate(counts_.begin(), counts_.end(), zeros_);
    const auto edge = [&](int bin, int step) {
        double passed = counts_[bin];
        while (passed <= spared && bin != kHalf) {
            bin += step;
            passed += counts_[bin];
        }
        return bin;
    };
    return spanning(edge(0, 1), edge(kBins - 1, -1));
}

// The thresholds are symmetric, as signed levels are. Shifted levels span only what lies within.
Range Histogram::by_entropy(Quantization mode) const {
    constexpr int kFewestBins = 255;
    const bool shifted = mode == Quantization::Shifted;
    const int lowest = shifted ? bin_of(range_.low) : 0;
    const int highest = shifted ? bin_of(range_.high) : kBins - 1;
    const Divergence divergence(counts_);
    Range best = range_;
    double least = INFINITY;
    for (int reach = kHalf; reach > 0; reach -= 4) {
        const int first = std::max(kHalf - reach, lowest);
        const int last = std::min(kHalf + reach, highest);
        if (last + 1 - first < kFewestBins) {
            break;
        }
        if (const double lost = divergence.of(first, last); lost < least) {
            least = lost;
            best = spanning(first, last);
        }
    }
    return best;
}

Ranges calibrate(const Graph& graph, Options options, std::span<const Tensors> batches) {
    Model model(graph, in_float(options));
    bind_rules(options, source_nodes(graph));
    return ranges_in([&](const Visit& visit) {
        for (const Tensors& batch : batches_in_use(batches, options)) {
            model.feed(batch);
            visit_activations(model.session().plan(), options, visit);
        }
    });
}

Ranges calibrate_values(Graph graph, const std::map<ValueId, bool>& wanted, const Options& options,
                        std::span<const Tensors> batches) {
    graph.outputs.clear();
    for (const auto& [value, by_channel] : wanted) {
        graph.outputs.push_back({graph.values[value].name, value});
    }
    Model model(std::move(graph), in_float(options));
    return ranges_in([&](const Visit& visit) {
        for (const Tensors& batch : batches_in_use(batches, options)) {
            model.feed(batch);
            model.session().plan().run();
            auto entry = wanted.begin();
            for (const NamedTensor& output : model.session().plan().outputs()) {
                visit({output.name, output.tensor, &options, (entry++)->second});
            }
        }
    });
}

}  // namespace opscope::engine
