#include "engine/ops/computed.h"

#include <algorithm>

#include "engine/ops/families.h"

namespace opscope::engine {

Kernel computed_kernel(const Context& context, std::string implementation,
                       Computation computation) {
    Types inputs;
    for (int i = 0; i < context.input_count(); ++i) {
        inputs.push_back(context.has(i) ? context.in(i) : TensorType{});
    }
    Types outputs;
    for (int i = 0; i < std::ssize(context.node().outputs); ++i) {
        outputs.push_back(context.has_output(i) ? context.out(i) : TensorType{});
    }
    auto run = [inputs, outputs, computation = std::move(computation)](const Buffers& io) {
        std::vector<Tensor> given(inputs.size());
        for (size_t i = 0; i < inputs.size(); ++i) {
            if (io.in(i) != nullptr) {
                // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): a computation only reads
                given[i] = {inputs[i], Memory(Memory(), const_cast<std::byte*>(io.in(i)))};
            }
        }
        const std::vector<Tensor> results = computation(given);
        Types found;
        bool as_planned = true;
        for (size_t i = 0; i < outputs.size(); ++i) {
            if (io.out(i) != nullptr) {
                found.push_back(results.at(i).type());
                as_planned = as_planned && found.back() == outputs[i];
            }
        }
        if (!as_planned) {
            throw SizeChanged(found);
        }
        for (size_t i = 0; i < outputs.size(); ++i) {
            if (io.out(i) != nullptr) {
                std::ranges::copy(results[i].span<std::byte>(), io.out(i));
            }
        }
    };
    return {.implementation = std::move(implementation), .run = std::move(run)};
}

Types infer_by_computing(const Context& context, const Computation& computation) {
    std::vector<Tensor> inputs;
    inputs.reserve(context.input_count());
    for (int i = 0; i < context.input_count(); ++i) {
        inputs.push_back(context.has(i) ? context.sample(i) : Tensor());
    }
    Types types;
    for (const Tensor& result : computation(inputs)) {
        types.push_back(result.type());
    }
    return types;
}

Cost cost_of_reading(const Context& context) {
    return {static_cast<double>(context.in(0).count()), touched_bytes(context)};
}

}  // namespace opscope::engine
