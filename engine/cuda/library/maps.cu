// Element by element: arithmetic, logic, activations, casts, and the conversions to and from int8.
#include "engine/cuda/library/elements.h"
#include "engine/cuda/library/walk.h"

namespace opscope::gpu {
namespace {

struct Input {
    const void* data = nullptr;
    Type type = Type::F32;
    bool repeats = false;  // along a row
};

struct Formula {
    Function function = Function::Identity;
    Activation activation;
    float alpha = 0;
    float beta = 0;
    Type result = Type::F32;
    std::array<Input, 3> inputs{Input(), Input(), Input()};
};

// What is the same for both kinds of number. Integers wrap, so `Wide` is unsigned for them.
template <typename Wide, typename Value>
__device__ Value shared_result(Function function, Value a, Value b, Value c) {
    const auto wide_a = static_cast<Wide>(a);
    const auto wide_b = static_cast<Wide>(b);
    switch (function) {
        case Function::Add: return static_cast<Value>(wide_a + wide_b);
        case Function::Sub: return static_cast<Value>(wide_a - wide_b);
        case Function::Mul: return static_cast<Value>(wide_a * wide_b);
        case Function::Neg: return static_cast<Value>(-wide_a);
        case Function::Max: return greatest(a, b);
        case Function::Min: return least(a, b);
        case Function::Where: return a != 0 ? b : c;
        case Function::Equal: return static_cast<Value>(a == b);
        case Function::Less: return static_cast<Value>(a < b);
        case Function::LessOrEqual: return static_cast<Value>(a <= b);
        case Function::Greater: return static_cast<Value>(a > b);
        case Function::GreaterOrEqual: return static_cast<Value>(a >= b);
        case Function::And: return static_cast<Value>(a != 0 && b != 0);
        case Function::Or: return static_cast<Value>(a != 0 || b != 0);
        case Function::Xor: return static_cast<Value>((a != 0) != (b != 0));
        case Function::Sign: return a < 0 || a > 0 ? static_cast<Value>(1 - 2 * (a < 0)) : a;
        default: return a;
    }
}

// An integer divided by zero is zero, as on the CPU.
__device__ int64_t result_of(const Formula& formula, int64_t a, int64_t b, int64_t c) {
    const auto negative = static_cast<int64_t>(-static_cast<uint64_t>(a));
    if (formula.function == Function::Div) {
        if (b == 0 || b == -1) {
            return b == 0 ? 0 : negative;
        }
        return a / b;
    }
    if (formula.function == Function::Abs) {
        return a < 0 ? negative : a;
    }
    return shared_result<uint64_t>(formula.function, a, b, c);
}

__device__ float result_of(const Formula& formula, float a, float b, float c) {
    switch (formula.function) {
        case Function::Affine: return formula.alpha * a + formula.beta * b + c;
        case Function::Div: return a / b;
        case Function::Abs: return fabsf(a);
        case Function::Pow: return powf(a, b);
        case Function::PRelu: return a < 0 ? a * b : a;
        case Function::Sqrt: return sqrtf(a);
        case Function::Reciprocal: return 1 / a;
        case Function::Floor: return floorf(a);
        case Function::Ceil: return ceilf(a);
        case Function::Round: return rintf(a);
        case Function::Quantize: return level_of(a * formula.alpha, formula.beta);
        case Function::ToLevels: return level_of(a / b, c);
        case Function::FromLevels: return (a - c) * b;
        case Function::Slope: return a * slope_of(formula.activation, b);
        default: return shared_result<float>(formula.function, a, b, c);
    }
}

// A pack of 8-byte elements takes two instructions, and the alignment of one.
template <typename T, int Width>
constexpr int kPiece = Width < kFullPack<T> ? Width : kFullPack<T>;

template <typename Value, int Width, typename Index>
__device__ std::array<Value, Width> read(const Input& input, Index at) {
    std::array<Value, Width> values{};
    if (input.data == nullptr) {
        return values;
    }
    visit_type(input.type, [&]<typename T>(T) {
        const T* from = static_cast<const T*>(input.data) + at;
        if (Width > 1 && input.repeats) {
            for (Value& value : values) {
                value = widened<Value>(*from);
            }
            return;
        }
        for (int first = 0; first < Width; first += kPiece<T, Width>) {
            const auto pack = load_pack<kPiece<T, Width>>(from + first);
            for (int i = 0; i < kPiece<T, Width>; ++i) {
                values[first + i] = widened<Value>(pack.lanes[i]);
            }
        }
    });
    return values;
}

template <typename Index, typename Value, int Width>
__global__ void map_elements(Walk<Index, 4> walk, Formula formula, void* output) {
    walk.for_own_places([&](const std::array<Index, 4>& at) {
        auto a = read<Value, Width>(formula.inputs[0], at[1]);
        const auto b = read<Value, Width>(formula.inputs[1], at[2]);
        const auto c = read<Value, Width>(formula.inputs[2], at[3]);
#pragma unroll
        for (int i = 0; i < Width; ++i) {
            a[i] = result_of(formula, a[i], b[i], c[i]);
            if constexpr (std::is_floating_point_v<Value>) {
                a[i] = formula.function == Function::Slope ? a[i]
                                                           : activated(formula.activation, a[i]);
            }
        }
        visit_type(formula.result, [&]<typename T>(T) {
            for (int first = 0; first < Width; first += kPiece<T, Width>) {
                Pack<T, kPiece<T, Width>> pack{};
                for (int i = 0; i < kPiece<T, Width>; ++i) {
                    pack.lanes[i] = narrowed<T>(a[first + i]);
                }
                store_pack(static_cast<T*>(output) + at[0] + first, pack);
            }
        });
    });
}

template <typename Index, typename Value, int Width>
Run mapping(const Map& problem, const Loop<4>& loop, const Stream& stream) {
    const Walk<Index, 4> walk(loop, Width, !problem.naive);
    Formula formula{problem.function, problem.activation, problem.alpha, problem.beta,
                    problem.output.type};
    for (size_t i = 0; i < problem.inputs.size(); ++i) {
        formula.inputs.at(i) = {nullptr, problem.inputs[i].type,
                                loop.axes.back().strides[i + 1] == 0};
    }
    return [=, count = problem.inputs.size()](const Operands& io) {
        Formula bound = formula;
        for (size_t i = 0; i < count; ++i) {
            bound.inputs[i].data = io.in(i);
        }
        launch(stream, map_elements<Index, Value, Width>, walk.threads, walk, bound, io.out());
    };
}

}  // namespace

Task task_of(const Map& problem, const Target& target) {
    constexpr int kWidth = kFullPack<float>;
    std::vector<Access> operands{problem.output};
    operands.insert(operands.end(), problem.inputs.begin(), problem.inputs.end());
    const Loop<4> loop(problem.shape, operands, !problem.naive);
    const bool real = std::ranges::any_of(problem.inputs,
                                          [](const Access& input) { return is_real(input.type); });
    const bool wide = real && !problem.naive && loop.has_packs(kWidth);
    const char* name = wide ? "wide_map" : "map";
    return indexed_task(problem.naive ? "naive_map" : name, target, [&]<typename Index>(Index) {
        if (wide) {
            return mapping<Index, float, kWidth>(problem, loop, target.stream);
        }
        return real ? mapping<Index, float, 1>(problem, loop, target.stream)
                    : mapping<Index, int64_t, 1>(problem, loop, target.stream);
    });
}

}  // namespace opscope::gpu
