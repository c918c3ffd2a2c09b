#include "engine/formats/onnx_order.h"

#include <algorithm>
#include <memory_resource>
#include <ranges>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "common/error.h"

namespace opscope::engine {
namespace {

// Its inputs, and what its subgraphs take from around them.
// NOLINTNEXTLINE(misc-no-recursion): the parser has already bounded the depth
std::vector<std::string_view> names_read(const onnx::Node& node) {
    std::vector<std::string_view> names(node.inputs().begin(), node.inputs().end());
    for (const onnx::Attribute& attribute : node.attributes()) {
        const onnx::Graph& body = attribute.graph();
        std::unordered_set<std::string_view> own;
        std::vector<std::string_view> read;
        for (const onnx::ValueInfo& input : body.inputs()) {
            own.insert(input.name());
        }
        for (const onnx::Tensor& weights : body.initializers()) {
            own.insert(weights.name());
        }
        for (const onnx::SparseTensor& weights : body.sparse_initializers()) {
            own.insert(weights.values().name());
        }
        for (const onnx::Node& inner : body.nodes()) {
            own.insert(inner.outputs().begin(), inner.outputs().end());
            std::ranges::copy(names_read(inner), std::back_inserter(read));
        }
        for (const onnx::ValueInfo& output : body.outputs()) {
            read.emplace_back(output.name());
        }
        std::ranges::copy_if(read, std::back_inserter(names),
                             [&](std::string_view name) { return !own.contains(name); });
    }
    return names;
}

}  // namespace

void sort_nodes(google::protobuf::RepeatedPtrField<onnx::Node>& nodes) {
    std::pmr::monotonic_buffer_resource entries;
    std::pmr::unordered_map<std::string_view, int> producers(nodes.size(), &entries);
    for (int i = 0; i < nodes.size(); ++i) {
        for (const std::string& name : nodes[i].outputs()) {
            producers.emplace(name, i);
        }
    }
    producers.erase("");

    // Depth first, with a stack of its own, since a chain may have a million nodes.
    enum class State : uint8_t { New, Waiting, Placed };
    std::vector<State> states(nodes.size());
    std::vector<onnx::Node*> order;
    std::vector<int> stack(nodes.size());
    std::ranges::generate(stack, [next = nodes.size()]() mutable { return --next; });
    while (!stack.empty()) {
        const int top = stack.back();
        if (states[top] != State::New) {
            if (std::exchange(states[top], State::Placed) == State::Waiting) {
                order.push_back(&nodes[top]);
            }
            stack.pop_back();
            continue;
        }
        states[top] = State::Waiting;
        const std::vector<std::string_view> names = names_read(nodes[top]);
        for (const std::string_view name : std::views::reverse(names)) {
            const auto found = producers.find(name);
            if (found != producers.end() && states[found->second] != State::Placed) {
                require(states[found->second] == State::New,
                        "its nodes form a cycle: tensor '{}' depends on itself", name);
                stack.push_back(found->second);
            }
        }
    }
    auto place = nodes.pointer_begin();
    for (onnx::Node* node : order) {
        *place++ = node;
    }
}

}  // namespace opscope::engine
