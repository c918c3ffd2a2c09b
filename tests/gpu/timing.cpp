// What needs a clock: CUPTI against CUDA events, and the tables with their targets.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "common/clock.h"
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
    rig.expect("the target of 85% of a copy's bandwidth", rig.small || worst >= 0.85);
}

void print_broadcast(Rig& rig, Collector& events) {
    const Sizes shape = rig.small ? Sizes{4, 4, 8} : Sizes{1024, 1024, 8};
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
    const Values ms = median_ms(events, works, rig.small ? 2 : 100, 15);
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
    rig.expect("the target of 5% between the widths",
               rig.small || std::max(ms[3], ms[4]) <= 1.05 * std::min(ms[3], ms[4]));
}

// Each work's kernels or copies have its mark and a call that came first, and lie in the burst.
void check_records(Rig& rig, Collector& cupti, const std::vector<Work>& works) {
    constexpr int64_t kSlackNs = 20'000;  // between the two clocks
    const int64_t before = now_ns();
    const Collected collected = watched(cupti, works, 1);
    const int64_t after = now_ns();
    std::vector<int> marked(works.size() + 1);
    for (const Activity& activity : collected.activities) {
        const Label& label = collected.labels[activity.label];
        if (label.kind == Label::Kind::Api) {
            continue;
        }
        ++marked.at(activity.mark);
        rig.expect(label.name + " lies on the host's clock",
                   activity.start_ns > before - kSlackNs && activity.end_ns < after + kSlackNs);
        const Activity* call =
            activity.launcher < 0 ? nullptr : &collected.activities[activity.launcher];
        rig.expect(label.name + " follows its call",
                   call != nullptr && call->mark == activity.mark &&
                       call->start_ns < activity.start_ns + kSlackNs);
        rig.expect(label.name + " has its details",
                   label.details.contains(label.kind == Label::Kind::Kernel ? "registers per thread"
                                                                            : "bytes"));
    }
    rig.expect("no record is lost", collected.dropped == 0 && collected.untimed == 0);
    rig.expect("each work has its mark, and the turns between them have none",
               std::ranges::min(marked) > 0 && marked[0] >= std::ssize(works) && marked[1] == 1);
}

}  // namespace

void check_attribution(Rig& rig, Collector& cupti, Collector& events) {
    rig.expect("CUPTI starts: " + cupti.refusal(), cupti.refusal().empty());
    const int64_t side = rig.small ? 16 : 4096;
    const int64_t count = 8 * side * side;
    const Block in = filled(rig, count);
    const Block out = filled(rig, count);
    const Operands io{{in.get(), in.get()}, {out.get()}};
    const WindowAxis axis{side / 16, side / 16, 3, 1, 1, 1, 1};
    const std::array names{"a kernel of ours", "cuBLAS", "cuDNN", "a copy"};
    const std::vector<Work> works{
        queueing(rig, Map{Function::Add, {count}, {{1}}, {{{1}}, {{1}}}}, 64, io),
        queueing(rig, Product{side, side, side}, 64, io),
        queueing(rig, Convolution{{16, 8 + side / 64, {{{}, axis, axis}}}, 8 + side / 64}, 64, io),
        [&] {
            rig.device.copy(out.get(), in.get(), count * sizeof(float), Direction::WithinDevice);
        }};
    watched(events, works, 1);  // the libraries load their kernels
    check_records(rig, cupti, works);
    const Values by_cupti = median_ms(cupti, works, 4, 5);
    const Values by_events = median_ms(events, works, 4, 5);
    for (size_t i = 0; i < works.size(); ++i) {
        std::printf("%-18s CUPTI %.4f ms, events %.4f ms\n", names[i], by_cupti[i], by_events[i]);
        // Events also count the gaps between launches.
        rig.expect(std::string(names[i]) + " takes the same time by both, within 5% and 10 us",
                   rig.small || std::abs(by_cupti[i] - by_events[i]) <= 0.05 * by_events[i] + 0.01);
    }
}

void print_tables(Rig& rig, Collector& events) {
    print_batch_norm(rig, events);
    print_broadcast(rig, events);
}

}  // namespace opscope::gpu
