#include "engine/core/tensor.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "engine/core/conversion.h"
#include "engine/core/strings.h"

namespace opscope::engine {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

// Huge pages make loading faster, and make timings depend less on where the pages happen to lie.
Memory map_huge_pages(size_t bytes) {
    const size_t length = bytes + kHugePage;
    void* base = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (base == MAP_FAILED) {
        throw std::bad_alloc();
    }
    void* start = base;
    size_t space = length;
    std::align(kHugePage, bytes, start, space);
    madvise(start, bytes, MADV_HUGEPAGE);
    return {static_cast<std::byte*>(start), [=](std::byte*) { munmap(base, length); }};
}

template <typename To>
std::vector<To> converted(const Tensor& tensor, DType dtype) {
    std::vector<To> result(tensor.type().count());
    converter(tensor.type().dtype, dtype)(tensor.data(), result.data(), std::ssize(result));
    return result;
}

template <typename T>
Tensor from_values(TensorType type, std::span<const T> values) {
    return Tensor::from_bytes(std::move(type),
                              {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

}  // namespace

Memory allocate(size_t bytes) {
    static const auto installed =
        static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * static_cast<size_t>(sysconf(_SC_PAGESIZE));
    require(bytes <= installed, "needs {} MiB of memory, and this machine has {} MiB", bytes >> 20,
            installed >> 20);
#ifdef __SANITIZE_ADDRESS__
    constexpr bool kWatchedHeap = true;  // the sanitizer sees overruns only on the heap
#else
    constexpr bool kWatchedHeap = false;
#endif
    if (bytes >= kHugePage && !kWatchedHeap) {
        return map_huge_pages(bytes);
    }
    constexpr std::align_val_t kCacheLine{64};
    return {static_cast<std::byte*>(::operator new(bytes, kCacheLine)),
            [=](std::byte* block) { ::operator delete(block, kCacheLine); }};
}

Tensor::Tensor(TensorType type) : type_(std::move(type)), memory_(allocate(type_.bytes())) {}

Tensor Tensor::from_bytes(TensorType type, std::span<const char> bytes) {
    if (bytes.size() != type.bytes()) {
        reject("holds {} bytes, but {} needs {}", bytes.size(), type.text(), type.bytes());
    }
    Tensor tensor(std::move(type));
    std::ranges::copy(bytes, tensor.data<char>());
    return tensor;
}

Tensor Tensor::floats(Shape shape, std::span<const float> values) {
    return from_values({DType::F32, std::move(shape)}, values);
}

Tensor Tensor::integers(Shape shape, std::span<const int64_t> values) {
    return from_values({DType::I64, std::move(shape)}, values);
}

Tensor Tensor::doubles(Shape shape, std::span<const double> values) {
    return from_values({DType::F64, std::move(shape)}, values);
}

Tensor Tensor::strings(Shape shape, std::span<const std::string> values) {
    std::vector<StringId> ids(values.size());
    std::ranges::transform(values, ids.begin(), intern);
    return from_values<StringId>({DType::String, std::move(shape)}, ids);
}

Tensor Tensor::list(const std::vector<int64_t>& values) {
    return integers({std::ssize(values)}, values);
}

std::vector<int64_t> Tensor::to_integers() const {
    require(is_integer(type_.dtype) || type_.dtype == DType::Bool, "expected integers, not {}",
            name_of(type_.dtype));
    return converted<int64_t>(*this, DType::I64);
}

std::vector<double> Tensor::to_doubles() const {
    return converted<double>(*this, DType::F64);
}

std::vector<std::string> Tensor::to_strings() const {
    require(type_.dtype == DType::String, "expected strings, not {}", name_of(type_.dtype));
    std::vector<std::string> texts(type_.count());
    std::ranges::transform(span<StringId>(), texts.begin(), text_of);
    return texts;
}

Tensors flattened(const Tensors& values) {
    Tensors tensors;
    for (const NamedTensor& value : values) {
        if (value.tensor.exists()) {
            tensors.push_back({value.name, value.tensor});
        }
        for (size_t i = 0; value.sequence && i < value.sequence->size(); ++i) {
            tensors.push_back({fmt::format("{}[{}]", value.name, i), (*value.sequence)[i]});
        }
    }
    return tensors;
}

}  // namespace opscope::engine
