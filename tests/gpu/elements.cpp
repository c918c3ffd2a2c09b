// Copies, maps, gathers and resampling, against their definitions.
#include <algorithm>
#include <cmath>

#include "tests/gpu/rig.h"

namespace opscope::gpu {
namespace {

// Half of them have rows of whole packs. The first is large enough for a thread to take turns.
Sizes some_shape(Rig& rig, int turn) {
    if (turn == 0) {
        return {rig.small ? 3 : 21, 700, 251};
    }
    Sizes shape(rig.between(1, 4));
    std::ranges::generate(shape, [&] { return rig.one_of<int64_t>({1, 2, 3, 5, 9}); });
    shape[rig.between(0, std::ssize(shape) - 1)] = rig.between(1, 45);
    shape.back() = turn % 2 == 0 ? shape.back() : 16 * rig.between(1, 2);
    return shape;
}

// Some of the axes repeat.
Access broadcast_of(Rig& rig, Sizes shape, Type type) {
    for (int64_t& size : shape) {
        size = rig.between(0, 2) == 0 ? 1 : size;
    }
    Access access{strides_of(shape), 0, type};
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        access.strides[axis] *= shape[axis] == 1 ? 0 : 1;
    }
    return access;
}

// The axes lie in any order, and perhaps backward.
Access permutation_of(Rig& rig, const Sizes& shape, bool reverses) {
    Access access{Sizes(shape.size())};
    int64_t stride = 1;
    for (size_t left = shape.size(); left > 0;) {
        if (const int64_t axis = rig.between(0, std::ssize(shape) - 1); access.strides[axis] == 0) {
            const bool backward = reverses && rig.between(0, 1) == 1;
            access.strides[axis] = backward ? -stride : stride;
            access.offset += backward ? stride * (shape[axis] - 1) : 0;
            stride *= shape[axis];
            --left;
        }
    }
    return access;
}

Array operand_for(Rig& rig, const Sizes& shape, const Access& access, double low, double high) {
    int64_t count = access.offset + 1;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        count += std::max<int64_t>(access.strides[axis], 0) * (shape[axis] - 1);
    }
    return rig.random(count, low, high, access.type);
}

void check_copy(Rig& rig, const Sizes& shape, Access from, bool into_part,
                const std::string& what) {
    from.type = rig.one_of({Type::I8, Type::F16, Type::F32, Type::I64});
    Sizes whole = shape;
    whole.back() += into_part ? 16 : 0;
    const Access to{strides_of(whole), into_part ? rig.one_of({0, 3, 16}) : 0};
    const Array data = operand_for(rig, shape, from, -100, 100);
    Array expected{Values(count_of(whole), NAN), from.type};
    for (int64_t i = 0; i < count_of(shape); ++i) {
        expected.values[offset_of(i, shape, to)] = data.values[offset_of(i, shape, from)];
    }
    for (const bool naive : {false, true}) {
        rig.expect(what, Copy{shape, bytes_of(from.type), to, from, naive}, {data}, {expected}, 0);
    }
}

void check_copies(Rig& rig) {
    for (int turn = 0; turn < 90; ++turn) {
        const Sizes shape = some_shape(rig, turn);
        check_copy(rig, shape,
                   turn % 3 == 0 ? broadcast_of(rig, shape, Type::F32)
                                 : permutation_of(rig, shape, turn % 3 == 2),
                   turn % 5 == 1, "copy " + std::to_string(turn));
    }
    for (int turn = 0; turn < 8; ++turn) {
        const Sizes shape{rig.between(1, 3), rig.between(8, 70), rig.between(8, 70)};
        check_copy(rig, shape, {{shape[1] * shape[2], 1, shape[1]}}, turn % 2 == 1,
                   "transposition");
    }
}

double result_of(const Map& map, double a, double b, double c) {
    const auto truth = [](bool holds) { return holds ? 1.0 : 0.0; };
    const auto single = [](double x) { return rounded(x, Type::F32); };
    switch (map.function) {
        case Function::Identity: return a;
        case Function::Affine: return map.alpha * a + map.beta * b + c;
        case Function::Add: return a + b;
        case Function::Sub: return a - b;
        case Function::Mul: return a * b;
        case Function::Div: return b == 0 ? 0 : a / b;
        case Function::Max: return std::max(a, b);
        case Function::Min: return std::min(a, b);
        case Function::Where: return a != 0 ? b : c;
        case Function::Equal: return truth(a == b);
        case Function::Less: return truth(a < b);
        case Function::LessOrEqual: return truth(a <= b);
        case Function::Greater: return truth(a > b);
        case Function::GreaterOrEqual: return truth(a >= b);
        case Function::And: return truth(a != 0 && b != 0);
        case Function::Or: return truth(a != 0 || b != 0);
        case Function::Xor: return truth((a != 0) != (b != 0));
        case Function::Abs: return std::abs(a);
        case Function::Neg: return -a;
        case Function::Sign: return truth(a > 0) - truth(a < 0);
        case Function::Pow: return std::pow(a, b);
        case Function::PRelu: return a < 0 ? a * b : a;
        case Function::Sqrt: return std::sqrt(a);
        case Function::Reciprocal: return 1 / a;
        case Function::Floor: return std::floor(a);
        case Function::Ceil: return std::ceil(a);
        case Function::Round: return std::nearbyint(a);
        case Function::Quantize: return std::nearbyint(single(a * map.alpha)) + map.beta;
        case Function::ToLevels: return std::nearbyint(single(a / b)) + c;
        case Function::FromLevels: return (a - c) * b;
        case Function::Slope: break;
    }
    return NAN;
}

void check_map(Rig& rig, Map map, int turn, Type from, Type to, double low, double high) {
    map.shape = some_shape(rig, turn);
    map.output = {strides_of(map.shape), 0, to};
    std::vector<Array> inputs;
    for (int i = 0; i < 3; ++i) {
        map.inputs.push_back(broadcast_of(rig, map.shape, from));
        inputs.push_back(operand_for(rig, map.shape, map.inputs[i], low, high));
    }
    const Values expected = tabulate(count_of(map.shape), [&](int64_t i) {
        const auto at = [&](int k) {
            return inputs[k].values[offset_of(i, map.shape, map.inputs[k])];
        };
        return rounded(map.activation(result_of(map, at(0), at(1), at(2))), to);
    });
    const bool exact = !is_real(to) || (map.function == Function::Identity &&
                                        map.activation.kind == Activation::Kind::None);
    for (const bool naive : {false, true}) {
        map.naive = naive;
        rig.expect("function " + std::to_string(static_cast<int>(map.function)) + ", activation " +
                       std::to_string(static_cast<int>(map.activation.kind)),
                   map, inputs, {{expected, to}}, exact ? 0 : 2e-6);
    }
}

void check_maps(Rig& rig) {
    using Kind = Activation::Kind;
    check_map(rig, {Function::Add}, 0, Type::F32, Type::F32, -2, 2);
    for (int turn = 1; turn <= 2; ++turn) {
        for (int i = 0; i <= static_cast<int>(Function::FromLevels); ++i) {
            const Map map{.function = static_cast<Function>(i), .alpha = 37.5, .beta = 3};
            const bool positive = map.function == Function::Pow || map.function == Function::Sqrt;
            check_map(rig, map, turn, Type::F32,
                      map.function == Function::Quantize ? Type::U8 : Type::F32,
                      positive ? 0.1 : -6, 6);
            if (map.function < Function::Pow && map.function != Function::Affine) {
                const Type type = turn == 1 ? Type::I32 : Type::I64;
                check_map(rig, map, turn, type, type, -4, 4);
            }
        }
        for (int i = 1; i <= static_cast<int>(Kind::ThresholdedRelu); ++i) {
            const auto kind = static_cast<Kind>(i);
            check_map(rig, {.activation = {kind, 0.3F, 0.7F}}, turn, Type::F32, Type::F32,
                      kind == Kind::Log ? 0.01 : -3, 4);
        }
        for (const Type type :
             {Type::F16, Type::BF16, Type::U8, Type::I8, Type::I32, Type::I64, Type::Bool}) {
            check_map(rig, {}, turn, Type::F32, type, -300, 300);
            check_map(rig, {}, turn, type, Type::F32, -300, 300);
        }
    }
}

void check_gathers(Rig& rig) {
    for (int turn = 0; turn < 32; ++turn) {
        const Extent extent{rig.between(1, 4), rig.between(1, 9), rig.one_of({1, 3, 16, 67})};
        const Type type = rig.one_of({Type::I8, Type::F16, Type::F32, Type::I64});
        const Gather gather{extent,         rig.between(1, 11),
                            bytes_of(type), rig.one_of({Type::I32, Type::I64}),
                            turn % 3 == 0,  turn};
        const int64_t count = extent.outer * gather.count * extent.inner;
        const Array data = rig.random(extent.outer * extent.length * extent.inner, -99, 99, type);
        const auto size = static_cast<double>(extent.length);
        Array indices =
            rig.random(gather.by_element ? count : gather.count, -size - 0.9, size, gather.indices);
        const bool faulty = turn % 4 == 3;
        indices.values.back() = faulty ? size : -size;
        const Values expected = tabulate(count, [&](int64_t i) {
            const int64_t row = i / extent.inner;
            const auto index =
                static_cast<int64_t>(indices.values[gather.by_element ? i : row % gather.count]);
            const int64_t line =
                row / gather.count * extent.length + (index + extent.length) % extent.length;
            return index == extent.length ? NAN
                                          : data.values[line * extent.inner + i % extent.inner];
        });
        rig.expect("gather " + std::to_string(turn), gather, {data, indices}, {{expected, type}},
                   0);
        rig.expect("the fault of gather " + std::to_string(turn),
                   faulty ? rig.fault && rig.fault->tag == turn && rig.fault->index == extent.length
                          : !rig.fault);
    }
}

void check_resampling(Rig& rig) {
    for (int turn = 0; turn < 8; ++turn) {
        const Extent extent{rig.between(1, 4), rig.between(1, 9), rig.one_of({1, 5, 33})};
        const Resample problem{extent, rig.between(1, 19), rig.between(1, 4)};
        const Array data = rig.random(extent.outer * extent.length * extent.inner);
        const Array positions = rig.random(problem.count * problem.taps, 0,
                                           static_cast<double>(extent.length), Type::I64);
        const Array weights = rig.random(problem.count * problem.taps, 0, 1);
        const Values expected =
            tabulate(extent.outer * problem.count * extent.inner, [&](int64_t i) {
                const int64_t row = i / extent.inner;
                double sum = 0;
                for (int64_t tap = 0; tap < problem.taps; ++tap) {
                    const int64_t entry = row % problem.count * problem.taps + tap;
                    const int64_t line = row / problem.count * extent.length +
                                         static_cast<int64_t>(positions.values[entry]);
                    sum +=
                        weights.values[entry] * data.values[line * extent.inner + i % extent.inner];
                }
                return sum;
            });
        rig.expect("resampling", problem, {data, positions, weights}, {{expected}}, 2e-6);
    }
}

}  // namespace

void check_elements(Rig& rig) {
    check_copies(rig);
    check_maps(rig);
    check_gathers(rig);
    check_resampling(rig);
}

}  // namespace opscope::gpu
