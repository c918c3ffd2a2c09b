#include "engine/formats/mxnet/params_file.h"

#include <algorithm>

#include "common/text.h"
#include "engine/formats/npy.h"
#include "engine/ops/mxnet/settings.h"

namespace opscope::engine::mxnet {
namespace {

constexpr uint64_t kListMagic = 0x112;
constexpr uint32_t kVersion1 = 0xF993FAC8;
constexpr uint32_t kVersion2 = 0xF993FAC9;
constexpr uint32_t kVersion3 = 0xF993FACA;  // NumPy's shapes: rank 0 is a scalar

// The value of each is also the number of its index arrays.
constexpr int32_t kDense = 0;
constexpr int32_t kRowSparse = 1;
constexpr int32_t kCompressedRows = 2;

// The file's length does not bound what a sparse array takes once it is dense.
constexpr size_t kMaxDenseBytes = size_t{4} << 30;

Tensor zeros(const TensorType& type) {
    require(type.bytes() <= kMaxDenseBytes, "is sparse, and too large to make dense: {}",
            type.text());
    Tensor tensor(type);
    std::ranges::fill(tensor.span<std::byte>(), std::byte{});
    return tensor;
}

Tensor from_rows(const TensorType& type, const Tensor& values, const Shape& rows) {
    const size_t row_bytes = type.count(1, type.rank()) * size_of(type.dtype);
    const size_t stored = values.type().bytes();
    require(row_bytes == 0 || (stored % row_bytes == 0 && stored / row_bytes == rows.size()),
            "has {} row numbers for values of {}", rows.size(), values.type().text());
    Tensor dense = zeros(type);
    for (size_t i = 0; i < rows.size(); ++i) {
        require(rows[i] >= 0 && rows[i] < type.shape[0], "has row {}, outside of {}", rows[i],
                type.text());
        std::copy_n(values.data() + i * row_bytes, row_bytes, dense.data() + rows[i] * row_bytes);
    }
    return dense;
}

Tensor from_compressed_rows(const TensorType& type, const Tensor& values, const Shape& starts,
                            const Shape& columns) {
    require(type.rank() == 2 && std::ssize(columns) == values.type().count() &&
                (columns.empty() ||
                 (std::ssize(starts) == type.shape[0] + 1 && std::ranges::is_sorted(starts) &&
                  starts.front() == 0 && starts.back() == std::ssize(columns))),
            "has sparse indices that do not fit {}", type.text());
    Tensor dense = zeros(type);
    const size_t size = size_of(type.dtype);
    int64_t row = 0;
    for (int64_t i = 0; i < std::ssize(columns); ++i) {
        while (starts[row + 1] <= i) {
            ++row;
        }
        require(columns[i] >= 0 && columns[i] < type.shape[1], "has column {}, outside of {}",
                columns[i], type.text());
        std::copy_n(values.data() + i * size, size,
                    dense.data() + (row * type.shape[1] + columns[i]) * size);
    }
    return dense;
}

class ListReader {
public:
    ListReader(std::ifstream file, size_t size) : file_(std::move(file)), left_(size) {}

    Tensors read() {
        require(left_ >= sizeof(kListMagic) && take<uint64_t>() == kListMagic,
                "is not an MXNet .params file");
        take<uint64_t>();  // reserved
        Tensors arrays;
        for (auto count = take<uint64_t>(); arrays.size() < count;) {
            try {
                arrays.push_back({"", array()});
            } catch (const InputError& error) {
                reject("array {}: {}", arrays.size(), error.what());
            }
        }
        const auto names = take<uint64_t>();
        require(names > 0 || arrays.empty(),
                "holds {} arrays without names, so they cannot be matched to the symbol",
                arrays.size());
        require(names == arrays.size(), "has {} names for {} arrays", names, arrays.size());
        for (NamedTensor& entry : arrays) {
            const auto length = take<uint64_t>();
            expect(length);
            entry.name.resize(length);
            fill(entry.name.data(), length);
        }
        return arrays;
    }

private:
    void expect(size_t bytes) const {
        require(bytes <= left_, "is truncated or damaged; download or save it again");
    }

    void fill(char* to, size_t bytes) {
        expect(bytes);
        left_ -= bytes;
        if (!file_.read(to, static_cast<std::streamsize>(bytes))) {
            reject("cannot be read: {}", system_error_text());
        }
    }

    template <typename T>
    T take() {
        T value{};
        fill(reinterpret_cast<char*>(&value), sizeof(T));
        return value;
    }

    template <typename Size>
    Shape sizes(int64_t rank) {
        require(rank >= 0 && rank <= kMaxRank, "has rank {}, and the limit is {}", rank, kMaxRank);
        Shape shape(rank);
        std::ranges::generate(shape, [&] { return take<Size>(); });
        return shape;
    }

    Shape shape() { return sizes<int64_t>(take<int32_t>()); }

    Tensor elements(const TensorType& type) {
        expect(type.bytes());
        Tensor tensor(type);
        fill(tensor.data<char>(), type.bytes());
        if (type.dtype == DType::Bool) {
            for (uint8_t& value : tensor.span<uint8_t>()) {
                value = value != 0 ? 1 : 0;
            }
        }
        return tensor;
    }

    // The part after the shape. The device does not affect the bytes.
    DType element_type() {
        take<uint64_t>();
        return dtype_from_code(take<int32_t>());
    }

    Tensor dense(const Shape& sizes) {
        return sizes.empty() ? Tensor() : elements({element_type(), sizes});
    }

    Tensor sparse(int32_t storage) {
        const Shape stored = shape();
        const Shape full = shape();
        if (full.empty()) {
            return {};
        }
        const TensorType type{element_type(), full};
        std::vector<TensorType> index_types(storage);
        for (TensorType& index : index_types) {
            index.dtype = dtype_from_code(take<int32_t>());
            index.shape = shape();
        }
        const Tensor values = elements({type.dtype, stored});
        const Shape first = elements(index_types[0]).to_integers();
        return storage == kRowSparse ? from_rows(type, values, first)
                                     : from_compressed_rows(type, values, first,
                                                            elements(index_types[1]).to_integers());
    }

    Tensor array() {
        const auto magic = take<uint32_t>();
        if (magic == kVersion1) {
            return dense(shape());
        }
        if (magic != kVersion2 && magic != kVersion3) {
            return dense(sizes<uint32_t>(magic));  // the oldest records begin with their rank
        }
        const auto storage = take<int32_t>();
        require(storage >= kDense && storage <= kCompressedRows, "has the unknown storage type {}",
                storage);
        if (storage != kDense) {
            return sparse(storage);
        }
        if (magic == kVersion2) {
            return dense(shape());
        }
        const auto rank = take<int32_t>();
        const Shape known = sizes<int64_t>(rank == -1 ? 0 : rank);
        return rank == -1 || std::ranges::count(known, -1) > 0 ? Tensor()
                                                               : elements({element_type(), known});
    }

    std::ifstream file_;
    size_t left_;
};

Tensors read_arrays(const fs::path& path) {
    const std::string kind = apparent_kind(path);
    if (kind.starts_with("a zip archive")) {
        return read_npz(path);  // as MXNet 2.0 saves them
    }
    require(kind.empty(), "{}: is not an MXNet .params file; it seems to be {}", path.string(),
            kind);
    ListReader reader(open_for_reading(path), fs::file_size(path));
    try {
        return reader.read();
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

// Splits "NAME-0009" into the name and the epoch.
std::pair<std::string, std::optional<int64_t>> name_and_epoch(const std::string& stem) {
    const size_t dash = stem.rfind('-');
    const auto epoch =
        dash == std::string::npos ? std::nullopt : parse_integer(stem.substr(dash + 1));
    // MXNet writes at least four digits; resnet-50.params is not an epoch of resnet.
    if (!epoch || stem.size() - dash <= 4) {
        return {stem, std::nullopt};
    }
    return {stem.substr(0, dash), epoch};
}

}  // namespace

Weights read_params(const fs::path& path) {
    Weights weights;
    for (NamedTensor& array : read_arrays(path)) {
        const bool prefixed = array.name.starts_with("arg:") || array.name.starts_with("aux:");
        if (array.tensor.exists()) {
            weights[array.name.substr(prefixed ? 4 : 0)] = std::move(array.tensor);
        }
    }
    return weights;
}

fs::path params_beside(const fs::path& symbol) {
    constexpr std::string_view kSuffix = "-symbol";
    std::string name = symbol.stem().string();
    if (name.ends_with(kSuffix)) {
        name.resize(name.size() - kSuffix.size());
    }
    fs::path newest;
    int64_t newest_epoch = -2;
    std::error_code ignored;
    const fs::path folder = symbol.parent_path();
    for (const auto& entry : fs::directory_iterator(folder.empty() ? "." : folder, ignored)) {
        const std::string stem = entry.path().stem().string();
        const auto [owner, saved] = name_and_epoch(stem);
        const int64_t epoch = stem == name ? -1 : saved.value_or(-1);
        if (to_lower(entry.path().extension().string()) == ".params" &&
            (stem == name || owner == name) && epoch > newest_epoch) {
            newest = folder / entry.path().filename();
            newest_epoch = epoch;
        }
    }
    return newest;
}

fs::path symbol_beside(const fs::path& params) {
    open_for_reading(params);
    const std::string stem = params.stem().string();
    const std::string name = name_and_epoch(stem).first;
    for (const std::string& file : {name + "-symbol.json", stem + "-symbol.json", name + ".json"}) {
        std::error_code ignored;
        if (fs::exists(params.parent_path() / file, ignored)) {
            return params.parent_path() / file;
        }
    }
    reject("{}: holds weights but no graph; put the model's {}-symbol.json beside it",
           params.string(), name);
}

}  // namespace opscope::engine::mxnet
