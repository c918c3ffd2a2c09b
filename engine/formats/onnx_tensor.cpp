#include "engine/formats/onnx_tensor.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <map>

#include "common/descriptor.h"
#include "common/text.h"
#include "engine/formats/model_files.h"

namespace opscope::engine {
namespace {

// Pages come from the file as they are read, and leave with the tensor. So weights that a kernel
// packs are never all in memory twice, and of an embedding only the rows in use are there at all.
Memory mapped_part(const fs::path& path, int64_t offset, int64_t bytes) {
    const int64_t skipped = offset % sysconf(_SC_PAGESIZE);
    const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    void* start = mmap(nullptr, skipped + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file.get(),
                       offset - skipped);
    if (start == MAP_FAILED) {
        return nullptr;
    }
    return {static_cast<std::byte*>(start) + skipped,
            [=](std::byte*) { munmap(start, skipped + bytes); }};
}

Tensor read_external(const onnx::Tensor& message, TensorType type, const fs::path& source) {
    std::map<std::string, std::string> entries{{"offset", "0"}};
    for (const auto& entry : message.external()) {
        entries[entry.key()] = entry.value();
    }
    const fs::path path = weights_file(source, entries["location"]);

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
    constexpr int64_t kLeastMapped = 32 << 10;
    if (Memory part = bytes >= kLeastMapped && offset % 64 == 0 ? mapped_part(path, offset, bytes)
                                                                : nullptr) {
        return {std::move(type), std::move(part)};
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

// The type of the numbers in which a file holds a tensor's elements.
TensorType stored_type(const TensorType& type) {
    const int bits = bits_of(type.dtype);
    if (bits < 8) {
        return {DType::U8, {(type.count() * bits + 7) / 8}};
    }
    if (type.dtype == DType::C64 || type.dtype == DType::C128) {
        return {type.dtype == DType::C64 ? DType::F32 : DType::F64, {2 * type.count()}};
    }
    if (is_narrow_float(type.dtype)) {
        return {bits == 8 ? DType::U8 : DType::U16, type.shape};
    }
    return type;
}

Tensor take_numbers(onnx::Tensor& message, const TensorType& type, const fs::path& source) {
    if (message.location() == 1) {
        return read_external(message, type, source);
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
}

// The first element lies in the lowest bits of a byte. One of six bits may go on in the next byte.
Tensor unpacked(const Tensor& bytes, const TensorType& type) {
    Tensor tensor(type);
    const int bits = bits_of(type.dtype);
    const int sign = is_integer(type.dtype) && is_signed(type.dtype) ? 1 << (bits - 1) : 0;
    int64_t position = 0;
    for (uint8_t& element : tensor.span<uint8_t>()) {
        const uint8_t* at = bytes.data<uint8_t>() + position / 8;
        const int pair = at[0] | (position % 8 + bits > 8 ? at[1] << 8 : 0);
        const int field = pair >> position % 8 & ((1 << bits) - 1);
        element = (field ^ sign) - sign;
        position += bits;
    }
    return tensor;
}

std::string packed(const Tensor& tensor) {
    std::string bytes(stored_type(tensor.type()).bytes(), 0);
    const int bits = bits_of(tensor.type().dtype);
    int64_t position = 0;
    for (const uint8_t element : tensor.span<uint8_t>()) {
        const int pair = (element & ((1 << bits) - 1)) << position % 8;
        bytes[position / 8] |= pair & 0xFF;
        if (pair > 0xFF) {
            bytes[position / 8 + 1] |= pair >> 8;
        }
        position += bits;
    }
    return bytes;
}

}  // namespace

Tensor take_tensor(onnx::Tensor& message, const fs::path& source) try {
    const TensorType type{dtype_from_onnx(message.element_type()),
                          {message.dims().begin(), message.dims().end()}};
    if (type.dtype == DType::String) {
        require(message.texts_size() == type.count(), "holds {} strings, but {} needs {}",
                message.texts_size(), type.text(), type.count());
        return Tensor::strings(
            type.shape, std::vector<std::string>(message.texts().begin(), message.texts().end()));
    }
    if (bits_of(type.dtype) == 6 && message.int32s_size() > 0) {  // where they are not packed
        return {type, from_field(message.int32s(), {DType::U8, type.shape}).memory()};
    }
    const Tensor numbers = take_numbers(message, stored_type(type), source);
    return bits_of(type.dtype) < 8 ? unpacked(numbers, type) : Tensor(type, numbers.memory());
} catch (const InputError& error) {
    reject("tensor '{}': {}", message.name(), error.what());
}

Tensor take_sparse_tensor(onnx::SparseTensor& message, const fs::path& source) {
    const Tensor values = take_tensor(*message.mutable_values(), source);
    const Tensor indices = take_tensor(*message.mutable_indices(), source);
    Tensor dense({values.type().dtype, {message.dims().begin(), message.dims().end()}});
    std::ranges::fill(dense.span<uint8_t>(), 0);
    // An element is named by its position, or by its coordinates.
    const Shape sizes = indices.type().rank() == 1 ? Shape{dense.type().count()} : dense.shape();
    const Shape numbers = indices.to_integers();
    require(std::ssize(numbers) == values.type().count() * std::ssize(sizes),
            "sparse tensor '{}': its indices do not fit its values", message.values().name());
    const size_t width = size_of(dense.type().dtype);
    auto next = numbers.begin();
    for (int64_t i = 0; i < values.type().count(); ++i) {
        int64_t position = 0;
        for (const int64_t size : sizes) {
            require(*next >= 0 && *next < size, "sparse tensor '{}': index {} is out of range",
                    message.values().name(), *next);
            position = position * size + *next++;
        }
        std::copy_n(values.data() + i * width, width, dense.data() + position * width);
    }
    return dense;
}

void fill_message(onnx::Tensor& message, const Tensor& tensor) {
    message.set_element_type(static_cast<int>(tensor.type().dtype));
    message.mutable_dims()->Add(tensor.shape().begin(), tensor.shape().end());
    if (tensor.type().dtype == DType::String) {
        for (const std::string& text : tensor.to_strings()) {
            message.add_texts(text);
        }
    } else if (bits_of(tensor.type().dtype) < 8) {
        message.set_raw(packed(tensor));
    } else {
        message.mutable_raw()->assign(tensor.data<char>(), tensor.type().bytes());
    }
}

}  // namespace opscope::engine
