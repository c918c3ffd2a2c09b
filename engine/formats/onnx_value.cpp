// The part of onnx.h for single values: the .pb files of ONNX's test layout.
#include "engine/formats/onnx.h"
#include "engine/formats/onnx_tensor.h"

namespace opscope::engine {
namespace {

constexpr int kHoldsTensors = 1;
constexpr int kHoldsSequences = 3;

template <typename Message>
Message parsed(const fs::path& path, std::string_view what) {
    Message message;
    // An empty optional with no name is a file of no bytes.
    const bool empty = fs::is_regular_file(path) && fs::is_empty(path);
    require(empty || message.ParseFromString(read_file(path)), "is not an ONNX {}, or is truncated",
            what);
    return message;
}

std::vector<Tensor> take_items(onnx::Sequence& message, const fs::path& path) {
    std::vector<Tensor> items;
    for (onnx::Tensor& item : *message.mutable_tensors()) {
        items.push_back(take_tensor(item, path));
    }
    return items;
}

void fill_sequence(onnx::Sequence& message, const std::vector<Tensor>& items) {
    message.set_holds(kHoldsTensors);
    for (const Tensor& item : items) {
        fill_message(*message.add_tensors(), item);
    }
}

template <typename Message>
std::string serialised(Message& message, const std::string& name) {
    message.set_name(name);
    std::string bytes;
    require(message.SerializeToString(&bytes), "'{}' is over ONNX's limit of 2 GiB", name);
    return bytes;
}

}  // namespace

NamedTensor read_onnx_value(const fs::path& path, const GraphInput& declared) try {
    if (declared.optional) {
        auto message = parsed<onnx::Optional>(path, "optional");
        NamedTensor value{.name = message.name(), .optional = true};
        if (message.has_tensor()) {
            value.tensor = take_tensor(*message.mutable_tensor(), path);
        } else if (message.has_sequence()) {
            value.sequence = take_items(*message.mutable_sequence(), path);
        }
        return value;
    }
    if (declared.sequence) {
        auto message = parsed<onnx::Sequence>(path, "sequence");
        return {.name = message.name(), .sequence = take_items(message, path)};
    }
    auto message = parsed<onnx::Tensor>(path, "tensor");
    require(message.has_element_type(), "is not an ONNX tensor, or is truncated");
    return {message.name(), take_tensor(message, path)};
} catch (const InputError& error) {
    const std::string_view cause = error.what();
    reject("{}{}", cause.starts_with(path.string()) ? "" : path.string() + ": ", cause);
}

std::string encode_onnx_value(const NamedTensor& value) {
    if (value.optional || (!value.sequence && !value.tensor.exists())) {
        onnx::Optional message;
        if (value.sequence) {
            message.set_holds(kHoldsSequences);
            fill_sequence(*message.mutable_sequence(), *value.sequence);
        } else if (value.tensor.exists()) {
            message.set_holds(kHoldsTensors);
            fill_message(*message.mutable_tensor(), value.tensor);
        }
        return serialised(message, value.name);
    }
    if (value.sequence) {
        onnx::Sequence message;
        fill_sequence(message, *value.sequence);
        return serialised(message, value.name);
    }
    onnx::Tensor message;
    fill_message(message, value.tensor);
    return serialised(message, value.name);
}

}  // namespace opscope::engine
