#include "engine/formats/onnx_tensor.h"

#include <algorithm>
#include <map>

#include "common/text.h"
#include "engine/formats/onnx.h"

namespace opscope::engine {
namespace {

Tensor read_external(const onnx::Tensor& message, TensorType type, const fs::path& folder) {
    std::map<std::string, std::string> entries{{"offset", "0"}};
    for (const auto& entry : message.external()) {
        entries[entry.key()] = entry.value();
    }
    const fs::path location = entries["location"];
    require(!location.empty(), "its external weights name no file");
    require(location.is_relative() && std::ranges::count(location, fs::path("..")) == 0,
            "its external weights are named as '{}'; they must lie in or below the model's folder",
            location.string());
    const fs::path path = folder / location;
    require(fs::exists(path), "its external weights file {} is missing; copy it beside the model",
            path.string());

    const auto bytes = static_cast<int64_t>(type.bytes());
    const int64_t offset = parse_integer(entries["offset"]).value_or(-1);
    require(offset >= 0, "its external offset '{}' is not valid", entries["offset"]);
    require(!entries.contains("length") || parse_integer(entries["length"]) == bytes,
            "its external length does not fit {}", type.text());
    std::ifstream file = open_for_reading(path);
    if (static_cast<int64_t>(fs::file_size(path)) - offset < bytes) {
        const std::string kind = apparent_kind(path);
        reject("its external weights file {} is {}; copy it again", path.string(),
               kind.starts_with("a Git") ? kind : "truncated");
    }
    Tensor tensor(std::move(type));
    file.seekg(offset).read(tensor.data<char>(), bytes);
    require(file.good(), "{}: cannot be read: {}", path.string(), system_error_text());
    return tensor;
}

// The tensor keeps the parser's string, so that a large model is not in memory twice.
Tensor adopt_raw(onnx::Tensor& message, TensorType type) {
    const auto owner = std::make_shared<std::string>(std::move(*message.mutable_raw()));
    if (owner->size() != type.bytes() || owner->size() < 4096) {
        return Tensor::from_bytes(std::move(type), *owner);
    }
    return {std::move(type), Memory(owner, reinterpret_cast<std::byte*>(owner->data()))};
}

template <typename Field>
Tensor from_field(const Field& field, TensorType type) {
    require(field.size() == type.count(), "holds {} elements, but {} needs {}", field.size(),
            type.text(), type.count());
    Tensor tensor(std::move(type));
    visit_dtype(tensor.type().dtype, [&]<typename T>(T) {
        std::transform(field.begin(), field.end(), tensor.data<T>(),
                       [](auto value) { return static_cast<T>(value); });
    });
    return tensor;
}

}  // namespace

Tensor take_tensor(onnx::Tensor& message, const fs::path& folder) try {
    const TensorType type{dtype_from_onnx(message.element_type()),
                          {message.dims().begin(), message.dims().end()}};
    if (message.location() == 1) {
        return read_external(message, type, folder);
    }
    if (message.has_raw()) {
        return adopt_raw(message, type);
    }
    switch (type.dtype) {
        case DType::F32: return from_field(message.floats(), type);
        case DType::F64: return from_field(message.doubles(), type);
        case DType::I64: return from_field(message.int64s(), type);
        case DType::U32:
        case DType::U64: return from_field(message.uint64s(), type);
        default: return from_field(message.int32s(), type);
    }
} catch (const InputError& error) {
    reject("tensor '{}': {}", message.name(), error.what());
}

void fill_message(onnx::Tensor& message, const Tensor& tensor) {
    message.set_element_type(static_cast<int>(tensor.type().dtype));
    message.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
    message.mutable_raw()->assign(tensor.data<char>(), tensor.type().bytes());
}

NamedTensor read_onnx_tensor(const fs::path& path) {
    onnx::Tensor message;
    require(message.ParseFromString(read_file(path)) && message.has_element_type(),
            "{}: is not an ONNX tensor, or is truncated", path.string());
    try {
        return {message.name(), take_tensor(message, path.parent_path())};
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

std::string encode_onnx_tensor(const NamedTensor& tensor) {
    onnx::Tensor message;
    message.set_name(tensor.name);
    fill_message(message, tensor.tensor);
    std::string bytes;
    require(message.SerializeToString(&bytes), "tensor '{}' is over ONNX's limit of 2 GiB",
            tensor.name);
    return bytes;
}

}  // namespace opscope::engine
