#include "engine/generation/language_model.h"

#include <algorithm>

namespace opscope::engine {

const Tensor* find_tensor(const Tensors& tensors, std::string_view name) {
    const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
    return found == tensors.end() ? nullptr : &found->tensor;
}

const GraphInput* find_input(const Graph& graph, std::string_view name) {
    const auto found = std::ranges::find_if(graph.inputs, [&](const GraphInput& input) {
        return graph.values[input.value].name == name;
    });
    return found == graph.inputs.end() ? nullptr : &*found;
}

const GraphInput& token_input(const Graph& decoder) {
    const GraphInput* input = find_input(decoder, kDecoderIds);
    input = input != nullptr ? input : find_input(decoder, kPromptIds);
    require(input != nullptr,
            "--generate needs a language model, and this one has no input 'input_ids'");
    return *input;
}

std::vector<CachePort> cache_ports(const Graph& decoder) {
    constexpr std::string_view kLongPrefix = "past_key_values";
    std::vector<CachePort> ports;
    for (const GraphInput& input : decoder.inputs) {
        const std::string& name = decoder.values[input.value].name;
        const std::string rest =
            name.substr(name.starts_with(kLongPrefix) ? kLongPrefix.size() : 0);
        const auto says = [&](std::string_view word) {
            return rest.find(word) != std::string::npos;
        };
        if (!name.starts_with("past") || says("key") == says("value")) {
            continue;
        }
        require(input.shape && input.shape->size() == 4,
                "its cache '{}' is not (batch, heads, tokens, width)", name);
        ports.push_back({name,
                         {"present" + rest, "present" + name.substr(4)},
                         input,
                         says("key"),
                         says("encoder") || says("cross")});
    }
    require(!ports.empty(),
            "--generate needs a decoder with a cache, and this model has no input such as "
            "'past_key_values.0.key'; export it with its past");
    return ports;
}

void share_equal_weights(LanguageModel& model) {
    constexpr size_t kLeastBytes = 4096;
    if (!model.first_decoder && !model.encoder) {
        return;
    }
    std::multimap<std::string, Tensor> known;  // by their types and first bytes
    const auto share = [&](Graph& graph) {
        for (Value& value : graph.values) {
            if (!value.constant.exists() || value.constant.type().bytes() < kLeastBytes) {
                continue;
            }
            const std::string_view bytes(value.constant.data<char>(),
                                         value.constant.type().bytes());
            const std::string key = value.constant.type().text().append(bytes.substr(0, 64));
            const auto [first, last] = known.equal_range(key);
            const auto equal = std::find_if(first, last, [&](const auto& entry) {
                return std::string_view(entry.second.template data<char>(), bytes.size()) == bytes;
            });
            value.constant = (equal == last ? known.emplace(key, value.constant) : equal)->second;
        }
    };
    share(model.decoder);
    for (std::optional<Graph>* other : {&model.first_decoder, &model.encoder}) {
        if (other->has_value()) {
            share(**other);
        }
    }
}

}  // namespace opscope::engine
