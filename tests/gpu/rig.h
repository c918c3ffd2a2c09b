// Runs problems on a device, each operand in a block of exactly its size, and judges the results.
#pragma once

#include <random>

#include "engine/cuda/card.h"
#include "engine/cuda/device.h"
#include "profiler/worker/collector.h"

namespace opscope::gpu {

using Values = std::vector<double>;
using Block = std::shared_ptr<std::byte>;

/// An operand. One with no values is left out.
struct Array {
    Values values;
    Type type = Type::F32;
};

int64_t count_of(const Sizes& shape);
Sizes strides_of(const Sizes& shape);
/// Of the element at this position of a plain tensor.
int64_t offset_of(int64_t position, const Sizes& shape, const Access& access);
size_t bytes_of(Type type);
/// The nearest value of a real type; for an integer type, cut off and held in its range.
double rounded(double value, Type type);

template <typename Formula>
Values tabulate(int64_t count, const Formula& formula) {
    Values values(count);
    for (int64_t i = 0; i < count; ++i) {
        values[i] = formula(i);
    }
    return values;
}

class Rig {
public:
    /// `is_small` keeps to sizes that an emulator or a sanitizer gets through quickly.
    Rig(const Card& which, Device& on, bool is_small) : card(which), device(on), small(is_small) {}

    int64_t between(int64_t low, int64_t high);
    template <typename T>
    T one_of(std::initializer_list<T> choices) {
        return std::data(choices)[between(0, std::ssize(choices) - 1)];
    }
    /// Evenly between two bounds, and exact in the type.
    Array random(int64_t count, double low = -2, double high = 2, Type type = Type::F32);

    Block allocate(size_t bytes);
    Block upload(const Array& array);
    /// `count` elements, from `first` on.
    Values download(const Block& block, Type type, int64_t first, int64_t count);
    Task prepare(const Problem& problem, int index_bits);

    /// At both index widths. An error counts against the largest magnitude of its output, and an
    /// output's NaN stands for an element that must be left as it was. The first output may have a
    /// `start`.
    void expect(const std::string& what, const Problem& problem, const std::vector<Array>& inputs,
                const std::vector<Array>& outputs, double tolerance, const Array& start = {});
    void expect(const std::string& what, bool holds);
    /// A target of speed, which is not judged on small tensors.
    void aim_for(const std::string& what, bool met);
    /// Prints how often each kernel was checked. The status is 1 if anything was wrong, and
    /// otherwise 3 if a target was missed.
    [[nodiscard]] int conclude() const;

    const Card& card;
    Device& device;
    bool small;
    std::optional<Fault> fault;  ///< of the last problem

private:
    std::mt19937_64 engine_{1};  // NOLINT(bugprone-random-generator-seed): the cases repeat
    std::map<std::string, int> checked_;
    int failures_ = 0;
    int misses_ = 0;
};

void check_elements(Rig& rig);
void check_lines(Rig& rig);
void check_layers(Rig& rig);
void check_training(Rig& rig);
void check_large(Rig& rig);
void check_attribution(Rig& rig, Collector& cupti, Collector& events);
void print_tables(Rig& rig, Collector& events);

}  // namespace opscope::gpu
