// Every gradient rule against central differences of the loss.
#include <set>

#include "engine/ops/operator.h"
#include "tests/engine/gradient_cases.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

constexpr double kTolerance = 1e-3;
constexpr int64_t kProbes = 24;

// Sanitized code is too slow for every case in every build, so there the builds take turns.
#ifdef __SANITIZE_ADDRESS__
constexpr bool kEveryBuild = false;
#else
constexpr bool kEveryBuild = true;
#endif

// The loss of a product is quadratic in each operand. Its central difference is then exact for any
// step, and a long one keeps the rounding of long sums out of it.
float nudge_for(const std::string& op) {
    return op == "Conv" || op == "ConvTranspose" || op == "Gemm" || op == "MatMul" ? 0.25F
                                                                                   : 1.0F / 512;
}

class Probe {
public:
    Probe(CaseModel model, const Options& options, float nudge)
        : nudge_(nudge),
          inputs_(model.inputs),
          session_(std::move(model.graph), options, inputs_) {}

    // The largest difference in any input, over the largest slope of that input.
    double worst_error() {
        const std::map<std::string, Tensor> results = step();
        double worst = 0;
        for (const NamedTensor& input : inputs_) {
            const auto found = results.find("gradient:" + input.name);
            const int64_t count = input.tensor.type().count();
            const std::vector<double> gradient =
                found == results.end() ? std::vector<double>(count) : found->second.to_doubles();
            double size = 1e-30;
            double error = 0;
            for (int64_t probe = 0; probe < std::min(count, kProbes); ++probe) {
                const auto at =
                    count <= kProbes ? probe : static_cast<int64_t>(random_bits(1, probe) % count);
                const double slope = slope_at(input.tensor.data<float>()[at]);
                size = std::max(size, std::abs(slope));
                error = std::isfinite(gradient[at] - slope)
                            ? std::max(error, std::abs(gradient[at] - slope))
                            : INFINITY;
            }
            worst = std::max(worst, error / size);
        }
        return worst;
    }

private:
    // Always as the first step, so that dropout keeps its mask.
    std::map<std::string, Tensor> step() {
        for (const Value& value : session_.plan().graph().values) {
            if (value.state && value.name == "steps") {
                *value.fed.data<int64_t>() = 0;
            }
        }
        session_.put(inputs_);
        session_.plan().run();
        std::map<std::string, Tensor> results;
        for (const NamedTensor& output : session_.plan().outputs()) {
            results[output.name] = output.tensor;
        }
        return results;
    }

    // In doubles, from the forward pass alone.
    double loss() {
        std::map<std::string, Tensor> results = step();
        const std::span<const float> y = results["output"].span<float>();
        double sum = 0;
        for (size_t i = 0; i < y.size(); ++i) {
            sum += std::pow(double{y[i]} - results["target"].data<float>()[i], 2);
        }
        return sum / static_cast<double>(y.size());
    }

    double slope_at(float& element) {
        const float middle = element;
        const float high = element = middle + nudge_;
        const double above = loss();
        const float low = element = middle - nudge_;
        const double below = loss();
        element = middle;
        return (above - below) / (high - low);
    }

    float nudge_;
    Tensors inputs_;
    Session session_;
};

TEST(Gradients, AgreeWithFiniteDifferences) {
    const std::vector<Options> builds = every_build();
    int number = 0;
    for (const GradientCase& given : gradient_cases()) {
        for (size_t build = 0; build < builds.size(); ++build) {
            if (!kEveryBuild && build != number % builds.size()) {
                continue;
            }
            SCOPED_TRACE(fmt::format("case {}, {}, build {}", number, given.op, build));
            Options options = builds[build];
            options.fusion = build % 3 == 0;
            EXPECT_LT(
                Probe(model_of(given, build % 2 == 1), options, nudge_for(given.op)).worst_error(),
                kTolerance);
        }
        ++number;
    }
}

TEST(Gradients, EveryRuleHasACase) {
    std::set<std::string> reached;
    for (const GradientCase& given : gradient_cases()) {
        const auto [graph, inputs] = model_of(given, false);
        const Session session(graph, {.fusion = false, .threads = 1}, inputs);
        for (const Node& node : session.plan().graph().nodes) {
            if (node.name == "tested") {
                reached.insert(node.op);
            }
        }
        if (find_operator(given.op)->prepare == nullptr) {
            reached.insert(given.op);
        }
    }
    for (const Operator* row : all_operators()) {
        EXPECT_TRUE(row->gradient == nullptr || reached.contains(std::string(row->name)))
            << "add a case for the gradient of " << row->name;
    }
}

}  // namespace
}  // namespace opscope::engine
