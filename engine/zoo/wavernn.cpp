// WaveRNN as it generates: each sample's coarse byte and then its fine byte, from those before.
#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

constexpr int64_t kHalf = 896 / 2;
constexpr int64_t kLevels = 256;

// The part of the state that predicts one of the two bytes.
class Half {
public:
    Half(Builder& net, const std::string& name, int64_t bytes_seen)
        : name_(name),
          input_(dense_layer(net, name + ".input", bytes_seen, 3 * kHalf, kLinearGain)),
          hidden_(dense_layer(net, name + ".hidden", kHalf, kHalf)),
          output_(dense_layer(net, name + ".output", kHalf, kLevels)) {}

    struct Result {
        ValueId state = kAbsent;
        ValueId logits = kAbsent;
        ValueId level = kAbsent;  ///< from 0 to 255
        ValueId byte = kAbsent;   ///< the same from -1 to 1
    };

    Result step(Builder& net, ValueId state, ValueId recurrent, ValueId bytes,
                ValueId noise) const {
        Formula f(net, name_);
        const ValueId fed = input_(net, name_ + ".input", {bytes}).value;
        const ValueId gates =
            f("Sigmoid",
              {f("Add", {f.slice(recurrent, 1, 0, 2 * kHalf), f.slice(fed, 1, 0, 2 * kHalf)})});
        const ValueId reset = f("Mul", {f.slice(gates, 1, kHalf, 2 * kHalf),
                                        f.slice(recurrent, 1, 2 * kHalf, 3 * kHalf)});
        const ValueId fresh = f("Tanh", {f("Add", {reset, f.slice(fed, 1, 2 * kHalf, 3 * kHalf)})});
        state =
            f("Add", {fresh, f("Mul", {f.slice(gates, 1, 0, kHalf), f("Sub", {state, fresh})})});

        const Features hidden = relu(net, name_, hidden_(net, name_ + ".hidden", {state}));
        const ValueId logits = output_(net, name_ + ".output", hidden).value;
        const ValueId level =
            f.cast(f("ArgMax", {f("Add", {logits, noise})}, {{"axis", int64_t{1}}}), DType::F32);
        const ValueId scaled = f("Mul", {level, net.number(2.0F / (kLevels - 1))});
        return {state, logits, level, f("Sub", {scaled, net.number(1)})};
    }

private:
    std::string name_;
    Layer input_;
    Layer hidden_;
    Layer output_;
};

}  // namespace

Graph wavernn(Builder& net) {
    const ValueId noise =
        net.input("noise", DType::F32, {{{}, "batch"}, {{}, "samples", 240}, {2 * kLevels}});
    const Layer recurrence =
        dense_layer(net, "recurrence", 2 * kHalf, 6 * kHalf, kLinearGain, /*bias=*/false);
    const Half coarse(net, "coarse", 2);
    const Half fine(net, "fine", 3);

    const auto turn = [&](const ValueIds& in) {
        const auto [coarse_state, fine_state, bytes, draws] =
            std::array{in[0], in[1], in[2], in[3]};
        Formula f(net, "step");
        const ValueId recurrent =
            recurrence(net, "recurrence", {f.concat({coarse_state, fine_state}, 1)}).value;
        const auto half_of = [&](ValueId x, int64_t size) {
            return std::array{f.slice(x, 1, 0, size), f.slice(x, 1, size, 2 * size)};
        };
        const auto products = half_of(recurrent, 3 * kHalf);
        const auto noises = half_of(draws, kLevels);
        const Half::Result high = coarse.step(net, coarse_state, products[0], bytes, noises[0]);
        const Half::Result low =
            fine.step(net, fine_state, products[1], f.concat({bytes, high.byte}, 1), noises[1]);
        return ValueIds{high.state, low.state, f.concat({high.byte, low.byte}, 1),
                        f.concat({high.logits, low.logits}, 1),
                        f("Add", {f("Mul", {high.level, net.number(kLevels)}), low.level})};
    };
    const BodyPointer body =
        net.body({"step.coarse", "step.fine", "step.bytes", "step.noise"}, turn);

    Formula f(net, "start");
    const auto zeros = [&](int64_t width) {
        return f("Expand", {net.number(0), f.concat({f.length(noise), net.list({width})}, 0)});
    };
    const ValueIds results =
        net.add_all("Scan", "generate", {zeros(kHalf), zeros(kHalf), zeros(2), noise},
                    {"coarse_state", "fine_state", "last_bytes", "logits", "audio"},
                    {{{"body", body},
                      {"num_scan_inputs", int64_t{1}},
                      {"scan_input_axes", Shape{1}},
                      {"scan_output_axes", Shape{1, 1}}}});
    return net.finish({results[3], results[4]});
}

}  // namespace opscope::engine
