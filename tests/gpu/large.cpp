// Tensors at the edge of 32-bit indices and beyond it, made on the device and read at some places.
#include <cmath>

#include "tests/gpu/rig.h"

namespace opscope::gpu {
namespace {

// A matrix whose element is the sum of one number for its row and one for its column.
struct Table {
    Array of_rows;
    Array of_columns;
    Block block;

    Table(Rig& rig, int64_t rows, int64_t columns, Type type, int bits)
        : of_rows(rig.random(rows, 0, 100, Type::I32)),
          of_columns(rig.random(columns, 0, 100, Type::I32)),
          block(rig.allocate(rows * columns * bytes_of(type))) {
        const Block a = rig.upload({of_rows.values});
        const Block b = rig.upload({of_columns.values});
        rig.prepare(
               Map{Function::Add, {rows, columns}, {{columns, 1}, 0, type}, {{{1, 0}}, {{0, 1}}}},
               bits)
            .run({{a.get(), b.get()}, {block.get()}});
    }

    [[nodiscard]] double at(int64_t row, int64_t column) const {
        return of_rows.values[row] + of_columns.values[column];
    }
};

template <typename Formula>
void expect_samples(Rig& rig, const std::string& what, const Block& block, Type type, int64_t count,
                    double tolerance, const Formula& formula) {
    bool right = true;
    for (int turn = 0; turn < 300; ++turn) {
        const int64_t at = turn < 10 ? count - 1 - turn : rig.between(0, count - 1);
        right = right && std::abs(rig.download(block, type, at, 1)[0] - formula(at)) <=
                             tolerance * formula(at);
    }
    rig.expect(what + " of " + std::to_string(count) + " elements", right);
}

void check_bytes(Rig& rig, int64_t rows, int64_t columns, int bits) {
    const int64_t count = rows * columns;
    const Table table(rig, rows, columns, Type::U8, bits);
    expect_samples(rig, "a broadcast sum", table.block, Type::U8, count, 0,
                   [&](int64_t i) { return table.at(i / columns, i % columns); });
    const Block out = rig.allocate(count);
    const auto check = [&](const char* what, const Copy& copy, const auto& formula) {
        const Task task = rig.prepare(copy, bits);
        task.run({{table.block.get()}, {out.get()}});
        rig.expect("the width that was asked for", task.index_bits == bits);
        expect_samples(rig, what, out, Type::U8, count, 0, formula);
    };
    check("a transposition", {{columns, rows}, 1, {{rows, 1}}, {{1, columns}}},
          [&](int64_t i) { return table.at(i % rows, i / rows); });
    for (const bool naive : {false, true}) {
        check("a reversal",
              {{rows, columns}, 1, {{columns, 1}}, {{-columns, 1}, count - columns}, naive},
              [&](int64_t i) { return table.at(rows - 1 - i / columns, i % columns); });
    }
}

// More elements than cuDNN takes in one call.
void check_sliced_convolution(Rig& rig, int64_t side) {
    constexpr int64_t kBatch = 19;
    constexpr int64_t kChannels = 128;
    const int64_t pixels = side * side;
    const Table x(rig, kBatch, pixels * kChannels / side, Type::F32, 64);
    const Block data = rig.allocate(kBatch * pixels * kChannels * sizeof(float));
    const int64_t row = side * kChannels;
    rig.prepare(Copy{{kBatch, side, row}, sizeof(float), {{side * row, row, 1}}, {{row, 0, 1}}}, 64)
        .run({{x.block.get()}, {data.get()}});
    const auto run = [&](Pass pass, const Block& second, const Block& result) {
        const WindowAxis axis{side, side};
        const Task task = rig.prepare(
            Convolution{
                .images = {kBatch, kChannels, {{{}, axis, axis}}}, .out_channels = 1, .pass = pass},
            64);
        const Block scratch = rig.allocate(task.scratch_bytes);
        task.run({{data.get(), second.get()}, {result.get()}, scratch.get()});
    };
    const Block y = rig.allocate(kBatch * pixels * sizeof(float));
    run(Pass::Forward, rig.upload({Values(kChannels, 1)}), y);
    expect_samples(rig, "a convolution", y, Type::F32, kBatch * pixels, 1e-5, [&](int64_t i) {
        double sum = 0;
        for (int64_t channel = 0; channel < kChannels; ++channel) {
            sum += x.at(i / pixels, i % side * kChannels + channel);
        }
        return sum;
    });
    // With a gradient of 1 at each image's last pixel alone.
    Array dy{Values(kBatch * pixels)};
    for (int64_t image = 1; image <= kBatch; ++image) {
        dy.values[image * pixels - 1] = 1;
    }
    const Block dw = rig.allocate(kChannels * sizeof(float));
    run(Pass::WeightGradient, rig.upload(dy), dw);
    expect_samples(rig, "its weights' gradient", dw, Type::F32, kChannels, 1e-5,
                   [&](int64_t channel) {
                       double sum = 0;
                       for (int64_t image = 0; image < kBatch; ++image) {
                           sum += x.at(image, row - kChannels + channel);
                       }
                       return sum;
                   });
}

}  // namespace

void check_large(Rig& rig) {
    check_bytes(rig, rig.small ? 37 : 32'767, rig.small ? 48 : 65'536, 32);
    check_bytes(rig, rig.small ? 37 : 65'539, rig.small ? 49 : 65'552, 64);
    check_sliced_convolution(rig, rig.small ? 4 : 1024);
}

}  // namespace opscope::gpu
