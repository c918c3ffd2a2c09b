// A probe's data is a number for each row times a number for each channel. So each column's
// weights are summed just once, and the definition costs far less than the kernel does.
#include "engine/cpu/checks/probes.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>

#include "engine/core/conversion.h"
#include "engine/core/parallel.h"
#include "engine/core/random.h"
#include "engine/cpu/checks/verdicts.h"

namespace opscope::engine {
namespace {

// A kernel's data, results and scratch memory, with gaps between them. All of it starts as NaN,
// which shows a read of what nobody wrote. An arena holds anything there.
class PoisonedMemory {
public:
    explicit PoisonedMemory(const std::vector<size_t>& sizes) {
        size_t total = kGap;
        for (const size_t bytes : sizes) {
            blocks_.emplace_back(total, bytes);
            total += aligned_size(bytes) + kGap;
        }
        memory_ = allocate(total);
        std::memset(memory_.get(), 0xFF, total);
    }

    [[nodiscard]] std::byte* block(size_t i) const { return memory_.get() + blocks_[i].first; }

    [[nodiscard]] bool has_overruns() const {
        return std::ranges::any_of(blocks_, [&](const auto& own) {
            const std::byte* end = memory_.get() + own.first + own.second;
            return std::count(end, end + kGap, std::byte{0xFF}) != kGap;
        });
    }

private:
    static constexpr int64_t kGap = 4096;

    std::vector<std::pair<size_t, size_t>> blocks_;  // each with its start and its size
    Memory memory_;
};

// Whole numbers up to 11, whose products are exact in every type of operand.
class Factors {
public:
    static constexpr int kLargest = 11;

    Factors(DType dtype, uint64_t seed)
        : seed_(seed), unit_(is_float(dtype) ? 0.125F : 1), has_sign_(dtype != DType::U8) {}

    [[nodiscard]] float largest() const { return kLargest * unit_; }
    float operator()(int64_t position) const {
        const uint64_t bits = random_bits(seed_, position);
        const float size = static_cast<float>(1 + bits / 2 % kLargest) * unit_;
        return has_sign_ && bits % 2 == 1 ? -size : size;
    }
    [[nodiscard]] std::vector<float> list(int64_t first, int64_t count) const {
        std::vector<float> values(count);
        std::ranges::generate(values, [&] { return (*this)(first++); });
        return values;
    }

private:
    uint64_t seed_;
    float unit_;
    bool has_sign_;
};

// Each row of a result is a sum of some rows of data, each times one of the `tables` of weights.
struct ProbeShape {
    DType operands = DType::F32;
    int64_t data_count = 0;
    int64_t weight_count = 0;
    int64_t tables = 1;
    int64_t rows = 0;
    int64_t columns = 0;
};

class Probe {
public:
    Probe(const Kernel& kernel, const ProbeShape& shape, const Tensor& weights,
          const Epilogue& epilogue)
        : kernel_(&kernel),
          shape_(shape),
          epilogue_(epilogue),
          of_row_(shape.operands, 1),
          of_channel_(shape.operands, 2),
          memory_({TensorType{shape.operands, {shape.data_count}}.bytes(),
                   TensorType{DType::F32, {shape.rows, shape.columns}}.bytes(),
                   kernel.scratch_bytes}),
          weights_(weights.exists()
                       ? weights
                       : cast(random_floats({shape.weight_count}, 3, 0, 1), shape.operands)),
          bias_(random_floats({epilogue.bias ? shape.columns : 0}, 4, 0, 1)),
          residual_(random_floats({epilogue.residual ? shape.rows : 0, shape.columns}, 5, 0, 1)),
          sums_(shape.tables * shape.columns),
          bounds_(shape.columns) {}

    // Of matrices (rows, channels), or of their transposes.
    void fill_data(int64_t rows, int64_t channels, bool transposed) const {
        const Converter narrow = converter(DType::F32, shape_.operands);
        const std::vector<float> across = of_channel_.list(0, channels);
        std::vector<float> line(transposed ? rows : channels);
        std::byte* to = memory_.block(0);
        for (int64_t first = 0; first * channels < shape_.data_count; first += rows) {
            const std::vector<float> down = of_row_.list(first, rows);
            for (const float outer : transposed ? across : down) {
                std::ranges::transform(transposed ? down : across, line.begin(),
                                       [=](float inner) { return outer * inner; });
                narrow(line.data(), to, std::ssize(line));
                to += line.size() * size_of(shape_.operands);
            }
        }
    }

    struct Place {
        int64_t table = 0;
        int64_t channel = 0;
        int64_t column = 0;
    };

    // The weights lie as (lines, outer, inner), and `place` tells what each one stands for.
    template <typename Locate>
    void sum_weights(int64_t outer, int64_t inner, int64_t channels, const Locate& place) {
        const DType dtype = weights_.type().dtype;
        const Converter widen = converter(dtype, DType::F32);
        const std::vector<float> factors = of_channel_.list(0, channels);
        std::vector<float> values(outer * inner);
        for (int64_t line = 0; line * outer * inner < shape_.weight_count; ++line) {
            widen(weights_.data() + line * outer * inner * size_of(dtype), values.data(),
                  outer * inner);
            for (int64_t i = 0; i < outer; ++i) {
                for (int64_t j = 0; j < inner; ++j) {
                    const auto [table, channel, column] = place(line, i, j);
                    const double term = double{factors[channel]} * values[i * inner + j];
                    sums_[table * shape_.columns + column] += term;
                    bounds_[column] += std::abs(term);
                }
            }
        }
    }

    // `terms(row, add)` calls `add(table, row of the data)`. A row takes one in `sharing` tables.
    template <typename Terms>
    [[nodiscard]] bool run(int64_t sharing, const Terms& terms) const {
        kernel_->run({{memory_.block(0), weights_.data(), bias_.data(), residual_.data()},
                      {memory_.block(1)},
                      memory_.block(2)});
        const int64_t columns = shape_.columns;
        const double reach = of_row_.largest() / static_cast<double>(sharing);
        const Tensor lines({DType::F64, {thread_count(), columns}});
        std::atomic<bool> right = !memory_.has_overruns();
        parallel_for(shape_.rows, 4 * columns, [&](Share share) {
            double* line = lines.data<double>() + share.slot * columns;
            for (int64_t row = share.begin; row < share.end && right; ++row) {
                std::fill_n(line, columns, 0.0);
                terms(row, [&](int64_t table, int64_t source) {
                    std::transform(line, line + columns, &sums_[table * columns], line,
                                   [factor = of_row_(source)](double sum, double term) {
                                       return sum + factor * term;
                                   });
                });
                for (int64_t column = 0; column < columns; ++column) {
                    if (!fits(row * columns + column, column, line[column],
                              reach * bounds_[column])) {
                        right = false;
                    }
                }
            }
        });
        return right;
    }

private:
    // `bound` is what the magnitudes of the terms add up to. Sums that may overflow prove nothing.
    [[nodiscard]] bool fits(int64_t element, int64_t column, double sum, double bound) const {
        if (!is_float(shape_.operands)) {
            const int32_t found = reinterpret_cast<const int32_t*>(memory_.block(1))[element];
            return std::abs(found - sum) <= bound * 0x1p-23 || bound >= 0x1p31;
        }
        const double found = reinterpret_cast<const float*>(memory_.block(1))[element];
        sum += epilogue_.bias ? bias_.data<float>()[column] : 0;
        sum += epilogue_.residual ? residual_.data<float>()[element] : 0;
        const double slack = 2e-5 * (bound + (epilogue_.is_empty() ? 1e-25 : 1));
        const double wanted = epilogue_.activation(sum);
        const double error = std::abs(found - wanted);
        return error <= slack || !(bound < 1e18) ||
               error <= std::abs(epilogue_.activation(sum + slack) - wanted) +
                            std::abs(epilogue_.activation(sum - slack) - wanted) +
                            2e-5 * std::abs(wanted);
    }

    const Kernel* kernel_;
    ProbeShape shape_;
    Epilogue epilogue_;
    Factors of_row_;
    Factors of_channel_;
    PoisonedMemory memory_;
    Tensor weights_;
    Tensor bias_;
    Tensor residual_;
    std::vector<double> sums_;    // for each table and column, over the channels
    std::vector<double> bounds_;  // for each column, of the magnitudes in all tables
};

// Which matrix of an operand one matrix of the result takes.
int64_t operand_matrix(int64_t number, const Shape& batch, const Shape& operand) {
    int64_t found = 0;
    int64_t stride = 1;
    for (size_t axis = batch.size(); axis-- > 0; number /= batch[axis]) {
        found += number % batch[axis] % operand[axis] * stride;
        stride *= operand[axis];
    }
    return found;
}

bool probe_product(const Kernel& kernel, const Product& p) {
    const Shape batch = broadcast_shapes(p.a_batch, p.b_batch);
    const int64_t tables = element_count(p.b_batch);
    Probe probe(kernel,
                {p.operands, element_count(p.a_batch) * p.rows * p.depth,
                 tables * p.depth * p.columns, tables, element_count(batch) * p.rows, p.columns},
                p.weights, p.epilogue);
    probe.fill_data(p.rows, p.depth, p.a_transposed);
    const int64_t lines = p.b_transposed ? p.columns : p.depth;
    probe.sum_weights(1, p.b_transposed ? p.depth : p.columns, p.depth,
                      [lines, turned = p.b_transposed](int64_t line, int64_t, int64_t i) {
                          return Probe::Place{line / lines, turned ? i : line % lines,
                                              turned ? line % lines : i};
                      });
    return probe.run(tables, [&](int64_t row, const auto& add) {
        add(operand_matrix(row / p.rows, batch, p.b_batch),
            operand_matrix(row / p.rows, batch, p.a_batch) * p.rows + row % p.rows);
    });
}

bool probe_convolution(const Kernel& kernel, const Convolution& p) {
    const int64_t pixels = p.batch * element_count(p.window.list(&WindowAxis::input));
    const int64_t taps = p.window.taps();
    const int64_t group_in = p.in_channels / p.groups;
    Probe probe(kernel,
                {p.operands, pixels * p.in_channels, p.out_channels * group_in * taps, taps,
                 p.batch * p.window.output_pixels(), p.out_channels},
                p.weights, p.epilogue);
    probe.fill_data(pixels, p.in_channels, /*transposed=*/false);
    probe.sum_weights(
        group_in, taps, p.in_channels,
        [group_in, group_out = p.out_channels / p.groups](int64_t filter, int64_t i, int64_t tap) {
            return Probe::Place{tap, filter / group_out * group_in + i, filter};
        });
    return probe.run(1, [&](int64_t pixel, const auto& add) { p.window.for_each_tap(pixel, add); });
}

// With some of the weights, since a layer of zeros would vouch for no other.
uint64_t layer_hash(const Tensor& weights, const Epilogue& epilogue, DType operands) {
    std::array<int64_t, 20> fields{code_of(operands), epilogue.bias ? 1 : 0,
                                   epilogue.residual ? 1 : 0,
                                   static_cast<int64_t>(epilogue.activation.kind)};
    for (size_t i = 4; i < fields.size() && weights.exists(); ++i) {
        fields[i] = 1 + weights.data<uint8_t>()[random_bits(0, i) % weights.type().bytes()];
    }
    return problem_hash(fields);
}

std::vector<Tensor> probed_results(const Kernel& kernel, const std::vector<Tensor>& inputs,
                                   const std::vector<TensorType>& outputs) {
    const PoisonedMemory scratch({kernel.scratch_bytes});
    Buffers buffers{.scratch = scratch.block(0)};
    for (const Tensor& input : inputs) {
        buffers.inputs.push_back(input.data());
    }
    std::vector<Tensor> results;
    for (const TensorType& type : outputs) {
        std::ranges::fill(results.emplace_back(type).span<float>(), NAN);
        buffers.outputs.push_back(type.count() == 0 ? nullptr : results.back().data());
    }
    kernel.run(buffers);
    return results;
}

bool are_close(const Tensor& a, const Tensor& b) {
    float largest = 1;
    for (const float value : b.span<float>()) {
        largest = std::max(largest, std::abs(value));
    }
    return std::ranges::equal(a.span<float>(), b.span<float>(),
                              [&](float x, float y) { return std::abs(x - y) <= 1e-3F * largest; });
}

}  // namespace

bool is_right(const Kernel& kernel, const Product& problem) {
    uint64_t hash = layer_hash(problem.weights, problem.epilogue, problem.operands);
    hash = problem_hash(problem.a_batch, problem_hash(problem.b_batch, hash));
    hash = problem_hash(
        std::array<int64_t, 5>{problem.rows, problem.depth, problem.columns,
                               problem.a_transposed ? 1 : 0, problem.b_transposed ? 1 : 0},
        hash);
    return passes(kernel, hash, [&] { return probe_product(kernel, problem); });
}

bool is_right(const Kernel& kernel, const Convolution& problem) {
    uint64_t hash = layer_hash(problem.weights, problem.epilogue, problem.operands);
    hash = problem_hash(
        std::array{problem.batch, problem.in_channels, problem.out_channels, problem.groups},
        problem_hash(problem.window, hash));
    return passes(kernel, hash, [&] { return probe_convolution(kernel, problem); });
}

bool is_right(const Kernel& kernel, const IntegerProduct& problem) {
    return is_right(kernel, Product{.rows = problem.rows,
                                    .depth = problem.weights.shape()[0],
                                    .columns = problem.weights.shape()[1],
                                    .weights = problem.weights,
                                    .operands = problem.activations});
}

bool agree(const Kernel& a, const Kernel& b, const std::vector<TensorType>& inputs,
           const std::vector<TensorType>& outputs) {
    std::vector<Tensor> given;
    for (const TensorType& type : inputs) {
        const bool positive = type.rank() == 1;
        given.push_back(
            random_floats(type.shape, given.size(), positive ? 1 : 0, positive ? 0.2F : 1));
    }
    return std::ranges::equal(probed_results(a, given, outputs), probed_results(b, given, outputs),
                              are_close);
}

}  // namespace opscope::engine
