#include "engine/formats/mxnet/seeding.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <set>

#include "common/text.h"
#include "engine/core/random.h"

namespace opscope::engine::mxnet {
namespace {

// Over all the elements of a tensor, which are taken to be normally distributed.
struct Moments {
    double mean = 0;
    double variance = 1;

    [[nodiscard]] double power() const { return variance + mean * mean; }
    Moments operator+(const Moments& other) const {
        return {mean + other.mean, variance + other.variance};
    }
    Moments operator*(double factor) const { return {mean * factor, variance * factor * factor}; }
};

Moments rectified(const Moments& x) {
    const double deviation = std::sqrt(std::max(x.variance, 1e-30));
    const double z = x.mean / deviation;
    const double above = std::erfc(-z / std::numbers::sqrt2) / 2;
    const double density = std::exp(-z * z / 2) / std::sqrt(2 * std::numbers::pi);
    const double mean = x.mean * above + deviation * density;
    return {mean, std::max(x.power() * above + x.mean * deviation * density - mean * mean, 0.0)};
}

// The larger of a few neighbours.
Moments largest(const Moments& x) {
    return {x.mean + 0.7 * std::sqrt(x.variance), x.variance};
}

Moments after_product(FileNode& node, const std::vector<Moments>& in) {
    const Settings settings = node.settings();
    // A calibrated int8 result should use its range, which ends at about six deviations.
    const double deviation = std::abs(settings.number("max_calib_range", 6)) / 6;
    const double gain = deviation / std::sqrt(in[0].power());
    node.attributes.values["__gain__"] =
        fmt::format("{}", std::isfinite(gain) ? std::clamp(gain, 1e-6, 1e6) : 1);

    Moments result{0, deviation * deviation};
    result = settings.has("first_op") ? rectified(result) : result;
    const size_t addend = (settings.flag("no_bias") ? 2 : 3) + (settings.flag("with_bn") ? 4 : 0);
    if (settings.flag("with_sum") && addend < in.size()) {
        result = result + in[addend];
    }
    return settings.has("last_op") ? rectified(result) : result;
}

Moments after(FileNode& node, const std::vector<Moments>& in) {
    static const std::set<std::string> products{"Convolution",
                                                "Deconvolution",
                                                "FullyConnected",
                                                "RNN",

                                                "_contrib_quantized_conv",
                                                "_contrib_quantized_fully_connected",
                                                "_sg_mkldnn_conv",
                                                "_sg_mkldnn_fully_connected"};
    static const std::set<std::string> sums{"_plus",          "elemwise_add", "broadcast_add",
                                            "broadcast_plus", "_npi_add",     "add_n"};
    static const std::set<std::string> normalized{"Embedding", "GroupNorm", "InstanceNorm",
                                                  "LayerNorm"};
    const Settings settings = node.settings();
    const std::string& op = node.op;
    if (in.empty() || normalized.contains(op)) {
        return {};
    }
    if (products.contains(op)) {
        return after_product(node, in);
    }
    if (sums.contains(op)) {
        return std::accumulate(in.begin() + 1, in.end(), in[0]);
    }
    if (op == "relu" || op == "LeakyReLU" || op == "Activation" ||
        (op == "clip" && settings.number("a_min", -1) == 0)) {
        return rectified(in[0]);  // near enough for the other activations
    }
    if (op == "_maximum" || (op.ends_with("ooling") && op != "ROIPooling" &&
                             node.attributes.text("pool_type", "max") == "max")) {
        return largest(in[0]);
    }
    if (op == "_mul_scalar" || op == "_npi_multiply_scalar") {
        return in[0] * settings.number("scalar");
    }
    if (op == "_div_scalar" || op == "_npi_true_divide_scalar") {
        return in[0] * (1 / settings.number("scalar"));
    }
    if (op == "_plus_scalar" || op == "_minus_scalar") {
        return in[0] + Moments{settings.number("scalar") * (op == "_plus_scalar" ? 1 : -1), 0};
    }
    return in[0];
}

}  // namespace

void choose_gains(SymbolFile& file) {
    std::vector<Moments> moments;
    for (FileNode& node : file.nodes) {
        std::vector<Moments> inputs;
        inputs.reserve(node.inputs.size());
        for (const Entry& input : node.inputs) {
            inputs.push_back(moments[input.node]);
        }
        try {
            moments.push_back(after(node, inputs));
        } catch (const InputError& error) {
            reject("{}: {}", node.label(), error.what());
        }
    }
}

Tensor seeded_variable(const FileNode& variable, const Shape& shape) {
    const std::string initializer = to_lower(variable.attributes.text("__init__", ""));
    Spread spread = kNearOne;  // suits scales, divisors and the sizes of anchors
    if (initializer.find("zero") != std::string::npos || variable.name.ends_with("bias") ||
        variable.name.ends_with("beta")) {
        spread = kNearZero;
    } else if (variable.name.ends_with("weight") && !shape.empty()) {
        spread = {0, 1 / std::sqrt(static_cast<float>(element_count(std::span(shape).subspan(1))))};
    }
    return random_floats(shape, seed_for(kSeed, variable.name), spread.mean, spread.deviation);
}

}  // namespace opscope::engine::mxnet
