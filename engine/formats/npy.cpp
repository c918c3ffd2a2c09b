#include "engine/formats/npy.h"

#include <zip.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "common/text.h"
#include "engine/core/conversion.h"

namespace opscope::engine {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";

constexpr auto kCodes = std::to_array<std::pair<std::string_view, DType>>({
    {"f2", DType::F16},
    {"f4", DType::F32},
    {"f8", DType::F64},
    {"i1", DType::I8},
    {"i2", DType::I16},
    {"i4", DType::I32},
    {"i8", DType::I64},
    {"u1", DType::U8},
    {"u2", DType::U16},
    {"u4", DType::U32},
    {"u8", DType::U64},
    {"b1", DType::Bool},
    {"c8", DType::C64},
    {"c16", DType::C128},
});

// The header is a Python dictionary. This gives what follows a key's colon, up to a `closer`.
std::string_view header_value(std::string_view header, std::string_view key, char closer) {
    const size_t colon = header.find(':', header.find(key));
    require(colon != std::string_view::npos, "its header has no '{}'", key);
    const std::string_view rest = header.substr(colon + 1);
    return trim(rest.substr(0, rest.find(closer)));
}

Shape parse_shape(std::string_view header) {
    Shape shape;
    for (const std::string& piece : split(header_value(header, "shape", ')'), "(,L")) {
        if (!trim(piece).empty()) {
            const auto size = parse_integer(piece);
            if (!size) {
                reject("its header has a shape that is not valid");
            }
            shape.push_back(*size);
        }
    }
    return shape;
}

Tensor from_fortran_order(const Tensor& stored) {
    Tensor result(stored.type());
    const Shape strides = result.type().strides();
    const size_t width = size_of(stored.type().dtype);
    const int64_t count = stored.type().count();
    for (int64_t from = 0; from < count; ++from) {
        int64_t rest = from;
        int64_t to = 0;
        for (size_t axis = 0; axis < strides.size(); ++axis) {
            to += rest % stored.shape()[axis] * strides[axis];
            rest /= stored.shape()[axis];
        }
        std::memcpy(result.data() + to * width, stored.data() + from * width, width);
    }
    return result;
}

// Strings are padded with zeros to one length, in bytes ('S') or in UTF-32 ('U').
Tensor decode_strings(std::string_view code, const Shape& shape, std::string_view bytes) {
    const int64_t unit = code[1] == 'U' ? 4 : 1;
    const int64_t length = parse_integer(code.substr(2)).value_or(0);
    const int64_t count = element_count(shape);
    require(length > 0 && code[0] != '>', "has element type '{}', which is not supported", code);
    require(count <= std::ssize(bytes) / unit / length, "is truncated");
    std::vector<std::string> texts(count);
    for (std::string& text : texts) {
        std::u32string letters(length, 0);
        std::memcpy(letters.data(), bytes.data(), length * unit);
        text = unit == 1 ? std::string(bytes.substr(0, length)) : to_utf8(letters);
        text.erase(text.find_last_not_of('\0') + 1);
        bytes.remove_prefix(length * unit);
    }
    return Tensor::strings(shape, texts);
}

Tensor decode_numbers(std::string_view code, const Shape& shape, std::string_view bytes) {
    const auto* known =
        std::ranges::find(kCodes, code.substr(1), [](const auto& entry) { return entry.first; });
    require(known != kCodes.end(), "has element type '{}'; save it as float32 or as integers",
            code);
    const TensorType type{known->second, shape};
    require(bytes.size() >= type.bytes(), "is truncated: {} needs {} bytes, and it holds {}",
            type.text(), type.bytes(), bytes.size());
    Tensor tensor = Tensor::from_bytes(type, bytes.substr(0, type.bytes()));
    if (code[0] == '>') {
        const size_t width = size_of(type.dtype) / (code[1] == 'c' ? 2 : 1);
        for (size_t at = 0, end = type.bytes(); at < end; at += width) {
            std::reverse(tensor.data() + at, tensor.data() + at + width);
        }
    }
    return tensor;
}

std::string npy_header(std::string_view code, const Shape& shape) {
    std::string sizes;
    for (const int64_t size : shape) {
        sizes += fmt::format("{},", size);
    }
    std::string header =
        fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({}), }}", code, sizes);
    constexpr size_t kPreamble = 10;
    header.append(63 - (kPreamble + header.size()) % 64, ' ').push_back('\n');
    std::string bytes(kMagic);
    bytes += {1, 0, static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
    return bytes + header;
}

std::string encode_strings(const Tensor& tensor) {
    std::vector<std::u32string> texts;
    size_t length = 1;
    for (const std::string& text : tensor.to_strings()) {
        length = std::max(length, texts.emplace_back(from_utf8(text)).size());
    }
    std::string bytes = npy_header(fmt::format("U{}", length), tensor.shape());
    for (std::u32string& text : texts) {
        text.resize(length);
        bytes.append(reinterpret_cast<const char*>(text.data()), length * sizeof(char32_t));
    }
    return bytes;
}

Tensor decode_npy(std::string_view bytes) {
    require(bytes.starts_with(kMagic), "is not a NumPy array; save it with numpy.save");
    require(bytes.size() >= 12, "is truncated");
    const size_t length_bytes = bytes[kMagic.size()] == 1 ? 2 : 4;
    uint32_t length = 0;
    std::memcpy(&length, &bytes[8], length_bytes);
    bytes.remove_prefix(8 + length_bytes);
    require(bytes.size() >= length, "is truncated");
    const std::string_view header = bytes.substr(0, length);
    bytes.remove_prefix(length);

    const std::string_view quoted = header_value(header, "descr", ',');  // as in '<f4'
    require(quoted.size() >= 4, "its header has an element type that is not valid");
    const std::string_view code = quoted.substr(1, quoted.size() - 2);
    const Tensor tensor = code[1] == 'U' || code[1] == 'S'
                              ? decode_strings(code, parse_shape(header), bytes)
                              : decode_numbers(code, parse_shape(header), bytes);
    const bool fortran = header_value(header, "fortran_order", ',').starts_with("True");
    return fortran ? from_fortran_order(tensor) : tensor;
}

std::string read_entry(zip_t* archive, zip_uint64_t index) {
    const std::unique_ptr<zip_file_t, int (*)(zip_file_t*)> entry(
        zip_fopen_index(archive, index, 0), zip_fclose);
    require(entry != nullptr, "cannot be unpacked: {}", zip_strerror(archive));
    std::string bytes;
    std::vector<char> block(size_t{1} << 16);
    while (const zip_int64_t got = zip_fread(entry.get(), block.data(), block.size())) {
        require(got > 0, "is damaged: {}", zip_file_strerror(entry.get()));
        bytes.append(block.data(), static_cast<size_t>(got));
    }
    return bytes;
}

}  // namespace

Tensor read_npy(const fs::path& path) {
    const std::string bytes = read_file(path);
    try {
        return decode_npy(bytes);
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

Tensors read_npz(const fs::path& path) {
    open_for_reading(path);
    const std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
        zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard);
    require(archive != nullptr, "{}: is truncated, or is no .npz archive; save it with numpy.savez",
            path.string());
    Tensors tensors;
    for (zip_int64_t i = 0; i < zip_get_num_entries(archive.get(), 0); ++i) {
        const char* stored = zip_get_name(archive.get(), i, 0);
        std::string name = stored == nullptr ? "" : stored;
        if (name.ends_with(".npy")) {
            name.resize(name.size() - 4);
        }
        try {
            tensors.push_back({name, decode_npy(read_entry(archive.get(), i))});
        } catch (const InputError& error) {
            reject("{}: entry '{}' {}", path.string(), name, error.what());
        }
    }
    return tensors;
}

std::string encode_npy(const Tensor& tensor) {
    const DType dtype = tensor.type().dtype;
    if (dtype == DType::String) {
        return encode_strings(tensor);
    }
    const auto code_for = [](DType wanted) {
        return std::ranges::find(kCodes, wanted, [](const auto& entry) { return entry.second; });
    };
    const Tensor stored = code_for(dtype) == kCodes.end() ? cast(tensor, widened(dtype)) : tensor;
    return npy_header(code_for(stored.type().dtype)->first, stored.shape())
        .append(stored.data<char>(), stored.type().bytes());
}

}  // namespace opscope::engine
