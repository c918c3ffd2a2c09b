// What needs a clock: CUPTI against CUDA events, and the tables with their targets.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "profiler/worker/timing_check.h"
#include "tests/gpu/rig.h"

namespace opscope::gpu {
namespace {

using Work = std::function<void()>;

void fill(Rig& rig, const Block& block, int64_t count, double value) {
    const Block one = rig.upload({{value}});
    rig.prepare(Copy{{count}, sizeof(float), {{1}}, {{0}}}, 64).run({{one.get()}, {block.get()}});
}

// Of an f32 value, which for a small whole number is also two f16 ones.
Block filled(Rig& rig, int64_t count, double value = 1) {
    Block block = rig.allocate(count * sizeof(float));
    fill(rig, block, count, value);
    return block;
}

// Stretches from all over a result that `work` writes on zeros, so that skipped work shows.
Values sampled(Rig& rig, const Work& work, const Block& result, int64_t count, Type type) {
    fill(rig, result, count, 0);
    work();
    Values all;
    for (int64_t part = 0; part <= 16; ++part) {
        std::ranges::copy(rig.download(result, type, (count - 16) * part / 16, 16),
                          std::back_inserter(all));
    }
    return all;
}

Work queueing(Rig& rig, const Problem& problem, int bits, Operands io) {
    const Task task = rig.prepare(problem, bits);
    const Block scratch = rig.allocate(task.scratch_bytes);
    return [=]() mutable {
        io.scratch = scratch.get();
        task.run(io);
    };
}

// Each one marked by its position from 1, after a turn that warms it up and fills the queue.
Collected watched(Collector& collector, const std::vector<Work>& works, int repeats) {
    collector.start(2 * works.size());
    for (size_t i = 0; i < works.size(); ++i) {
        works[i]();
        collector.mark(i + 1);
        for (int turn = 0; turn < repeats; ++turn) {
            works[i]();
        }
        collector.mark(0);
    }
    return collector.stop();
}

// For each work, the median of its milliseconds on the device, from rounds in which all take turns.
Values median_ms(Collector& collector, const std::vector<Work>& works, int repeats, int rounds) {
    std::vector<Values> samples(works.size(), Values(rounds));
    for (int round = 0; round < rounds; ++round) {
        const Collected collected = watched(collector, works, repeats);
        int64_t reached = 0;  // so that work on several streams at once counts once
        for (const Activity& activity : collected.activities) {
            if (activity.mark != 0 && collected.labels[activity.label].kind != Label::Kind::Api) {
                const int64_t start = std::max(reached, activity.start_ns);
                reached = std::max(start, activity.end_ns);
                samples.at(activity.mark - 1)[round] +=
                    static_cast<double>(reached - start) / 1e6 / repeats;
            }
        }
    }
    return tabulate(std::ssize(works), [&](int64_t i) {
        std::ranges::sort(samples[i]);
        return samples[i][rounds / 2];
    });
}

void print_batch_norm(Rig& rig, Collector& events) {
    const Sizes shape = rig.small ? Sizes{2, 4, 3, 5} : Sizes{208, 64, 112, 112};
    const int64_t count = count_of(shape);
    const std::array tensors{filled(rig, count, 3), filled(rig, count, 5), filled(rig, count)};
    const std::array channels{filled(rig, 256), filled(rig, 256), filled(rig, 256)};
    const void* parameter = channels[0].get();
    const Operands io{
        {tensors[0].get(), parameter, parameter, parameter, parameter, tensors[1].get()},
        {tensors[2].get(), channels[1].get(), channels[2].get()}};
    std::printf(
        "\nFrozen BatchNorm of %ldx%ldx%ldx%ld: naive -> tuned ms, and the tuned kernel's share of "
        "a "
        "copy's bandwidth\n\n| Axis | f32 forward | f32 backward | f16 forward | f16 backward |\n"
        "|---|---|---|---|---|\n",
        shape[0], shape[1], shape[2], shape[3]);
    std::map<Type, double> copy_ms;
    double worst = INFINITY;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        const int64_t inner = strides_of(shape)[axis];
        std::printf("| %zu |", axis);
        for (const Type type : {Type::F32, Type::F16}) {
            const Work copy = [&] {
                rig.device.copy(io.out(), io.in(0), count * bytes_of(type),
                                Direction::WithinDevice);
            };
            for (const bool backward : {false, true}) {
                BatchNorm problem{
                    {count / inner / shape[axis], shape[axis], inner}, type, 1e-5F, backward};
                const Work tuned = queueing(rig, problem, 64, io);
                const Values ms = median_ms(events, {tuned, copy}, 5, 7);
                problem.naive = true;
                const Work plain = queueing(rig, problem, 64, io);
                const double naive = median_ms(events, {plain}, 1, 1)[0];
                const Values results = sampled(rig, tuned, tensors[2], count, type);
                rig.expect("both forms give the same",
                           std::ranges::max(results) > 1 &&
                               results == sampled(rig, plain, tensors[2], count, type));
                const double share = (backward ? 1.5 : 1) * ms[1] / ms[0];  // three tensors, or two
                std::printf(" %.2f -> %.3f (%.0f%%) |", naive, ms[0], 100 * share);
                copy_ms[type] = ms[1];
                worst = std::min(worst, share);
            }
        }
        std::printf("\n");
    }
    std::printf("| A copy | %.3f | | %.3f | |\n", copy_ms[Type::F32], copy_ms[Type::F16]);
    rig.aim_for("85% of a copy's bandwidth", worst >= 0.85);
}

void print_broadcast(Rig& rig, Collector& events) {
    // A result that fits the L2 cache would not measure memory.
    constexpr int64_t kSliceBytes = int64_t{1024} * 8 * sizeof(float);
    const int64_t slices =
        std::max<int64_t>(8 * static_cast<int64_t>(rig.card.cache_bytes) / kSliceBytes, 8192);
    const Sizes shape = rig.small ? Sizes{4, 4, 8} : Sizes{slices, 1024, 8};
    const Block in = filled(rig, count_of(shape));
    const Block out = filled(rig, count_of(shape));
    std::vector<Work> works{[&] {
        rig.device.copy(out.get(), in.get(), count_of(shape) * sizeof(float),
                        Direction::WithinDevice);
    }};
    for (const bool naive : {true, false}) {
        for (const int bits : {32, 64}) {
            works.push_back(
                queueing(rig, Copy{shape, sizeof(float), {strides_of(shape)}, {{0, 1, 0}}, naive},
                         bits, {{in.get()}, {out.get()}}));
        }
    }
    const Values ms = median_ms(events, works, rig.small ? 2 : 20, 15);
    for (const Work& work : works) {
        rig.expect("the whole result is written",
                   std::ranges::min(sampled(rig, work, out, count_of(shape), Type::F32)) == 1);
    }
    std::printf(
        "\nBroadcast of 1x%ldx1 to %ldx%ldx%ld: ms\n\n| Kernel | int32 | int64 | int64 / int32 |\n"
        "|---|---|---|---|\n| naive | %.4f | %.4f | %.3f |\n| tuned | %.4f | %.4f | %.3f |\n"
        "| A copy of the result | %.4f | | |\n\n",
        shape[1], shape[0], shape[1], shape[2], ms[1], ms[2], ms[2] / ms[1], ms[3], ms[4],
        ms[4] / ms[3], ms[0]);
    rig.aim_for("5% between the widths", std::max(ms[3], ms[4]) <= 1.05 * std::min(ms[3], ms[4]));
}

// The planner turns the images of true f32 convolutions to channels first, and back.
void print_layouts(Rig& rig, Collector& events) {
    std::printf(
        "ResNet-50's 3x3 convolutions in true f32: ms\n\n"
        "| Images | Channels last | Channels first, with both transpositions |\n|---|---|---|\n");
    for (const int64_t batch : {1, rig.small ? 2 : 32}) {
        Values totals(2);
        for (const int64_t scale : {1, 2, 4, 8}) {
            const int64_t side = (rig.small ? 8 : 56) / scale;
            const int64_t channels = (rig.small ? 2 : 64) * scale;
            const int64_t pixels = side * side;
            const int64_t size = channels * pixels;
            const std::array blocks{filled(rig, batch * size), filled(rig, batch * size),
                                    filled(rig, 9 * channels * channels)};
            const Operands forth{{blocks[0].get(), blocks[2].get()}, {blocks[1].get()}};
            const auto turn = [&](int64_t rows, int64_t columns) {
                return queueing(
                    rig, Copy{{batch, rows, columns}, 4, {{size, columns, 1}}, {{size, 1, rows}}},
                    64, forth);
            };
            const WindowAxis axis{side, side, 3, 1, 1, 1, 1};
            Convolution problem{{batch, channels, {{{}, axis, axis}}}, channels};
            const Work last = queueing(rig, problem, 64, forth);
            problem.channels_first = true;
            const Work first = [in = turn(channels, pixels), out = turn(pixels, channels),
                                convolve = queueing(rig, problem, 64, forth)] {
                in();
                convolve();
                out();
            };
            const Values ms = median_ms(events, {last, first}, 10, 7);
            std::printf("| %ldx%ldx%ldx%ld | %.4f | %.4f |\n", batch, channels, side, side, ms[0],
                        ms[1]);
            std::ranges::transform(totals, ms, totals.begin(), std::plus{});
        }
        rig.aim_for("channels first being no slower at batch " + std::to_string(batch),
                    totals[1] <= totals[0]);
    }
    std::printf("\n");
}

}  // namespace

void check_attribution(Rig& rig, Collector& cupti, Collector& events) {
    if (!cupti.refusal().empty()) {
        return rig.expect(cupti.refusal(), false);
    }
    const auto [fault, times] = check_timing(rig.device, cupti, events);
    rig.expect("CUPTI's records: " + fault, fault.empty());
    for (const TimedTwice& timed : times) {
        std::printf("%-28s CUPTI %.4f ms, events %.4f ms\n", timed.name.c_str(), timed.cupti_ms,
                    timed.events_ms);
        rig.expect(timed.name + " takes the same time by both", rig.small || timed.agrees());
    }
}

void print_tables(Rig& rig, Collector& events) {
    print_batch_norm(rig, events);
    print_broadcast(rig, events);
    print_layouts(rig, events);
}

}  // namespace opscope::gpu
