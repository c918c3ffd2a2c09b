#include "storage/traces/dialects.h"

#include <re2/re2.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/text.h"

namespace opscope::storage {
namespace {

using nlohmann::json;

struct Category {
    std::string_view name;
    EventKind kind;
    bool device = false;
    std::string_view producer;
};

// The first of each kind is the one that is exported.
constexpr auto kCategories = std::to_array<Category>({
    {"cpu_op", EventKind::Op, false, "pytorch"},
    {"kernel", EventKind::Kernel, true},
    {"gpu_memcpy", EventKind::Memcpy, true},
    {"gpu_memset", EventKind::Memset, true},
    {"cuda_runtime", EventKind::Api, false, "pytorch"},
    {"user_annotation", EventKind::Range, false, "pytorch"},
    {"gpu_user_annotation", EventKind::Range, true},
    {"cuda_driver", EventKind::Api},
    {"xpu_runtime", EventKind::Api},
    {"cuda_sync", EventKind::Range, true},
    {"cuda_profiler_range", EventKind::Range, true},
    {"Operator", EventKind::Op, false, "pytorch"},
    {"Runtime", EventKind::Api},
    {"Kernel", EventKind::Kernel, true},
    {"Memcpy", EventKind::Memcpy, true},
    {"Memset", EventKind::Memset, true},
    {"Node", EventKind::Op, false, "onnxruntime"},
    {"Session", EventKind::Range, false, "onnxruntime"},
    {"operator", EventKind::Op, false, "mxnet"},
    {"MXNET_C_API", EventKind::Api, false, "mxnet"},
    {"Op", EventKind::Op, false, "tensorflow"},
    {"cuda", EventKind::Kernel, true},
    {"cuda_api", EventKind::Api},
    {"nvtx-kernel", EventKind::Range, true},
});

Category category_named(std::string_view name) {
    const auto* const found = std::ranges::find(kCategories, name, &Category::name);
    return found == kCategories.end() ? Category{name, EventKind::Range} : *found;
}

std::string_view without_prefix(std::string_view text, std::string_view prefix) {
    return text.substr(text.starts_with(prefix) ? prefix.size() : 0);
}

std::string_view without_suffix(std::string_view text, std::string_view suffix) {
    return text.substr(0, text.size() - (text.ends_with(suffix) ? suffix.size() : 0));
}

std::string dtype_named(const std::string& name) {
    static const std::map<std::string, std::string> names{
        {"float", "f32"},      {"double", "f64"},    {"float16", "f16"},
        {"c10::Half", "f16"},  {"bfloat16", "bf16"}, {"c10::BFloat16", "bf16"},
        {"int64", "i64"},      {"long int", "i64"},  {"long", "i64"},
        {"int32", "i32"},      {"int", "i32"},       {"int8", "i8"},
        {"signed char", "i8"}, {"uint8", "u8"},      {"unsigned char", "u8"}};
    const auto found = names.find(name);
    return found == names.end() ? name : found->second;
}

json list_in(std::string_view text) {
    json list = json::parse(text, nullptr, false);
    return list.is_array() ? list : json::array();
}

bool is_shape(const json& dims) {
    return dims.is_array() && std::ranges::all_of(dims, &json::is_number_integer);
}

// PyTorch gives every argument a shape. That of a scalar is empty, and that of a list is nested.
std::vector<TensorInfo> pytorch_inputs(const Fields& event) {
    const json shapes = list_in(event[Field::InputDims]);
    const json types = list_in(event[Field::InputTypes]);
    std::vector<TensorInfo> inputs;
    for (size_t i = 0; i < shapes.size(); ++i) {
        if (is_shape(shapes[i]) && !shapes[i].empty()) {
            const bool typed = i < types.size() && types[i].is_string();
            inputs.push_back({"", typed ? dtype_named(types[i]) : "", shapes[i]});
        }
    }
    return inputs;
}

// [{"float": [1, 3]}, ...]
std::vector<TensorInfo> onnxruntime_tensors(std::string_view text) {
    std::vector<TensorInfo> tensors;
    for (const json& tensor : list_in(text)) {
        if (tensor.is_object() && !tensor.empty() && is_shape(tensor.front())) {
            tensors.push_back({"", dtype_named(tensor.begin().key()), tensor.front()});
        }
    }
    return tensors;
}

std::shared_ptr<OperatorLabel> graph_node(std::string_view name, std::string_view type) {
    return std::make_shared<OperatorLabel>(
        OperatorLabel{{.name = std::string(name), .type = std::string(type)}, true});
}

Label eager_call(std::string_view name) {
    const std::string type(without_prefix(name, "autograd::engine::evaluate_function: "));
    return {std::string(name), EventKind::Op, RangeRole::None,
            std::make_shared<OperatorLabel>(OperatorLabel{{.name = type, .type = type}})};
}

Label range(std::string_view name, RangeRole role) {
    return {std::string(name), EventKind::Range,
            name.starts_with("ProfilerStep#") ? RangeRole::Step : role};
}

// PyTorch calls these operators, but each holds a whole model's operators.
bool holds_a_model(std::string_view name) {
    static const RE2 pattern(
        "^(?:forward$|Torch-Compiled Region|## Call CompiledFxGraph|ProfilerStep#|"
        "DistributedDataParallel|PythonDispatchMode)|Compiled(?:Function|Autograd)|"
        "CheckpointFunction");
    return RE2::PartialMatch(std::string(name), pattern);
}

constexpr std::string_view kNodeSuffix = "_kernel_time";

Label onnxruntime_node(const Fields& event) {
    const std::string name(without_suffix(event[Field::Name], kNodeSuffix));
    if (name == event[Field::Name]) {
        return range(name, RangeRole::None);  // a fence
    }
    const auto node = graph_node(name, event[Field::NodeType]);
    Operator& op = node->op;
    op.implementation = event[Field::Provider];
    op.inputs = onnxruntime_tensors(event[Field::InputShapes]);
    op.outputs = onnxruntime_tensors(event[Field::OutputShapes]);
    // A node that was moved to the blocked layout is named after its output.
    node->nodes = {{name,
                    op.type,
                    {std::string(without_suffix(name, "_nchwc"))},
                    op.outputs.empty() ? std::vector<int64_t>() : op.outputs[0].shape}};
    return {name, EventKind::Op, RangeRole::None, node};
}

Label operator_label(std::string_view category, const Fields& event) {
    const std::string_view name = event[Field::Name];
    if (category == "Node") {
        return onnxruntime_node(event);
    }
    if (category == "Op" && event.has(Field::ArgName)) {
        // On a stream's track, TensorFlow writes "node:Type".
        const std::string node = split(event[Field::ArgName], ":").front();
        return {node, EventKind::Op, RangeRole::None, graph_node(node, name)};
    }
    if (holds_a_model(name)) {
        return range(name, RangeRole::None);
    }
    Label label = category == "Operator" ? annotation_label(name) : eager_call(name);
    if (label.op) {
        label.op->op.inputs = pytorch_inputs(event);
    }
    return label;
}

}  // namespace

std::string_view producer_of(std::string_view category) {
    return category_named(category).producer;
}

bool is_device_category(std::string_view category) {
    return category_named(category).device;
}

std::string_view exported_category(EventKind kind, bool on_device) {
    return std::ranges::find_if(kCategories,
                                [&](const Category& category) {
                                    return category.kind == kind && (kind != EventKind::Range ||
                                                                     category.device == on_device);
                                })
        ->name;
}

std::string_view annotation_name(std::string_view text) {
    return text.substr(
        0, std::min({text.find(", seq = "), text.find(", op_id = "), text.find(", sizes = ")}));
}

Label annotation_label(std::string_view name) {
    static const RE2 pattern(R"((?:autograd::engine::evaluate_function: )?)"
                             R"((?:\w+(?:::\w+)+|\w+Backward\d*))");
    if (holds_a_model(name)) {
        return range(name, RangeRole::None);
    }
    return RE2::FullMatch(std::string(name), pattern) ? eager_call(name)
                                                      : range(name, RangeRole::Scope);
}

Label chrome_label(const Fields& event) {
    const Category category = category_named(event[Field::Category]);
    const std::string_view name = event[Field::Name];
    if (category.kind == EventKind::Op) {
        return operator_label(category.name, event);
    }
    if (category.kind != EventKind::Range || category.device) {
        Label label{std::string(name), category.kind};
        if (label.kind == EventKind::Kernel && name.starts_with("Memcpy")) {
            label.kind = EventKind::Memcpy;
        }
        if (is_device_work(label.kind) && event.has(Field::ParentName)) {
            label.op = graph_node(without_suffix(event[Field::ParentName], kNodeSuffix),
                                  event[Field::NodeType]);
        }
        return label;
    }
    if (category.name == "Session") {
        return range(name, name == "model_run" ? RangeRole::Step : RangeRole::None);
    }
    if (category.name == "python_function") {
        const std::string_view module = without_prefix(name, "nn.Module: ");
        return range(module, module == name ? RangeRole::None : RangeRole::Scope);
    }
    return category.name == "nvtx" ? annotation_label(annotation_name(name))
                                   : range(name, RangeRole::Scope);
}

Label exported_label(const Fields& event) {
    Label label{std::string(event[Field::Name]), category_named(event[Field::Category]).kind};
    if (event[Field::Category] == kRunCategory) {
        label.role = RangeRole::Run;
    } else if (label.kind == EventKind::Op || is_device_work(label.kind)) {
        label.op = graph_node(event[event.has(Field::Operator) ? Field::Operator : Field::Name],
                              event[Field::OperatorType]);
    }
    return label;
}

}  // namespace opscope::storage
