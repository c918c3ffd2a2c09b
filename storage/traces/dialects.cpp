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
    {"cuda_event", EventKind::Range, true},
    {"collective_comm", EventKind::Range, true},
    {"mtia_ccp_events", EventKind::Kernel, true},
    {"mtia_insight", EventKind::Range, true},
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

// PyTorch names those of each kind of device alike: "xpu_driver", "mtia_runtime".
constexpr auto kCategoryEndings = std::to_array<Category>({
    {"_runtime", EventKind::Api},
    {"_driver", EventKind::Api},
    {"_memcpy", EventKind::Memcpy, true},
    {"_memset", EventKind::Memset, true},
    {"_sync", EventKind::Range, true},
    {"_profiler_range", EventKind::Range, true},
    {"_user_annotation", EventKind::Range, true},
});

Category category_named(std::string_view name) {
    const auto* const found = std::ranges::find(kCategories, name, &Category::name);
    if (found != kCategories.end()) {
        return *found;
    }
    const auto* const alike = std::ranges::find_if(
        kCategoryEndings, [&](const Category& ending) { return name.ends_with(ending.name); });
    return alike == kCategoryEndings.end() ? Category{name, EventKind::Range} : *alike;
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

// The kernels that torch.compile generates for a CPU have no events, so their time is this range's.
std::optional<Label> compiled_region(std::string_view name) {
    static const RE2 pattern(
        "(?:autograd::engine::evaluate_function: |## Call )?"
        "(Torch-Compiled Region.*|Compiled(?:FxGraph|Function|Autograd)\\w*)(?:[ :].*)?");
    std::string row;
    if (!RE2::FullMatch(std::string(name), pattern, &row)) {
        return std::nullopt;
    }
    return Label{std::string(name), EventKind::Range, RangeRole::Compiled,
                 std::make_shared<OperatorLabel>(OperatorLabel{{.name = row, .type = "compiled"}})};
}

// PyTorch calls these operators, but each holds a whole model's operators.
std::optional<Label> model_holder(std::string_view name) {
    static const RE2 pattern(
        "^(?:forward$|ProfilerStep#|DistributedDataParallel|PythonDispatchMode)|"
        "Compiled(?:Function|Autograd)|CheckpointFunction");
    std::optional<Label> label = compiled_region(name);
    return !label && RE2::PartialMatch(std::string(name), pattern) ? range(name, RangeRole::Wrapper)
                                                                   : label;
}

// A node with a subgraph only waits for the nodes in it, which may be a device's.
bool works_on_host(std::string_view provider, std::string_view type) {
    return provider == kCpuProvider && type != "If" && type != "Loop" && type != "Scan";
}

// The type that a node had before ONNX Runtime's quantizer, fusions and layouts.
std::string source_type(const std::string& type) {
    static const RE2 variant(
        "(?:QLinear|Nhwc|DynamicQuantize)?(?:Fused)?(.+?)(?:Integer(?:ToFloat)?)?");
    std::string plain = type;
    RE2::FullMatch(type, variant, &plain);
    return type == "QGemm" || type == "QAttention" ? type.substr(1) : plain;
}

// A node in the blocked layout is named after its output, and one with channels last gets a number.
// This is what such names of one node share. It is not a tensor, but matches as one.
std::string source_key(std::string name, const std::string& type) {
    static const RE2 added(R"((?:_output_0)?(?:_quant|_nchwc|_token_\d+)*$)");
    RE2::Replace(&name, added, "");
    return type + ":" + name;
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
    node->on_host = works_on_host(op.implementation, op.type);
    const std::string type = source_type(op.type);
    node->nodes = {{name,
                    type,
                    {std::string(without_suffix(name, "_nchwc")), source_key(name, type)},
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
    if (std::optional<Label> holder = model_holder(name)) {
        return *holder;
    }
    Label label = category == "Operator" ? annotation_label(name) : eager_call(name);
    if (label.op) {
        label.op->op.inputs = pytorch_inputs(event);
    }
    return label;
}

// A library's call, or anything on a device's track.
Label runtime_label(const Category& category, const Fields& event) {
    const std::string_view name = event[Field::Name];
    Label label{std::string(name), category.kind};
    const bool mtia = category.name == "mtia_ccp_events";
    if (label.kind == EventKind::Kernel &&
        (name.starts_with("Memcpy") || (mtia && name.starts_with("dma")))) {
        label.kind = EventKind::Memcpy;
    } else if (mtia && name.starts_with("event_")) {
        label.kind = EventKind::Range;  // one stream's wait for another
    }
    if (is_device_work(label.kind) && !event[Field::ParentName].empty()) {
        label.op = graph_node(without_suffix(event[Field::ParentName], kNodeSuffix),
                              event[Field::NodeType]);
    } else if (is_device_work(label.kind)) {
        label.node_type = event[Field::NodeType];
    }
    return label;
}

constexpr std::string_view kModulePrefix = "nn.Module: ";

}  // namespace

bool is_python_frame(const Fields& event) {
    return event[Field::Category] == "python_function" &&
           !event[Field::Name].starts_with(kModulePrefix);
}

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
    if (std::optional<Label> holder = model_holder(name)) {
        return *holder;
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
        return runtime_label(category, event);
    }
    if (category.name == "Session") {
        return range(name, name == "model_run" ? RangeRole::Step : RangeRole::None);
    }
    if (category.name == "python_function") {
        return range(without_prefix(name, kModulePrefix), RangeRole::Module);
    }
    if (category.name == "overhead") {  // the profiler's own
        return range(name, RangeRole::None);
    }
    return category.name == "nvtx" ? annotation_label(annotation_name(name))
                                   : compiled_region(name).value_or(range(name, RangeRole::Scope));
}

Label exported_label(const Fields& event) {
    Label label{std::string(event[Field::Name]), category_named(event[Field::Category]).kind};
    if (event[Field::Category] == kRunCategory) {
        label.role = RangeRole::Run;
    } else if (event.has(Field::OperatorType) || is_device_work(label.kind)) {
        label.op = graph_node(event[event.has(Field::Operator) ? Field::Operator : Field::Name],
                              event[Field::OperatorType]);
        label.op->on_host = works_on_host(event[Field::Provider], event[Field::OperatorType]);
    }
    return label;
}

}  // namespace opscope::storage
