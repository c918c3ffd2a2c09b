// The targets of the studies' kernels. Each is a ratio of two things that take turns, with an
// interval over fresh instances of both. It exits with 1 if a target is missed.
#include <cmath>
#include <cstring>

#include "common/clock.h"
#include "engine/core/parallel.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/model.h"
#include "engine/zoo/single_operator.h"
#include "engine/zoo/zoo.h"
#include "profiler/statistics/statistics.h"

namespace opscope::engine {
namespace {

using Work = std::function<void()>;
using Maker = std::function<Work()>;

double log_time(const Work& work) {
    work();  // warms the caches
    const int64_t start = now_ns();
    work();
    return std::log(static_cast<double>(now_ns() - start));
}

profiler::Estimate ratio_of(const Maker& baseline, const Maker& candidate, int rounds = 6) {
    std::vector<double> trials;
    for (int trial = 0; trial < profiler::kLeastTrials; ++trial) {
        std::array<Work, 2> sides;
        for (const int side : {trial % 2, 1 - trial % 2}) {
            sides[side] = side == 0 ? baseline() : candidate();
        }
        std::vector<double> logs(rounds);
        for (int round = 0; round < rounds; ++round) {
            for (const int side : {round % 2, 1 - round % 2}) {
                logs[round] += (2 * side - 1) * log_time(sides[side]);
            }
        }
        trials.push_back(profiler::median(logs));
    }
    return profiler::estimate_paired({trials});
}

Maker planned(const OperatorRequest& request, const Options& options) {
    const Graph graph = single_operator(request);
    return [=, inputs = make_inputs(graph, {}).tensors]() -> Work {
        return [session = std::make_shared<Session>(graph, options, inputs)] {
            session->plan().run();
        };
    };
}

// memset, or memcpy, on the same threads and the same kind of memory as the engine's.
Maker library_call(int64_t bytes, bool copies) {
    return [=]() -> Work {
        const Memory from = allocate(copies ? bytes : 1);
        std::memset(from.get(), 1, copies ? bytes : 1);
        return [=, to = allocate(bytes)] {
            parallel_for(bytes, 1, [&](Share share) {
                const size_t count = share.end - share.begin;
                copies ? std::memcpy(to.get() + share.begin, from.get() + share.begin, count)
                       : std::memset(to.get() + share.begin, 1, count);
            });
        };
    };
}

class Targets {
public:
    void within(double least, double most, const std::string& what,
                const profiler::Estimate& found) {
        note(*found.ratio >= least && *found.ratio <= most,
             fmt::format("{}: {:.3f} ({:.3f}–{:.3f}), wanted {:g} to {:g}", what, *found.ratio,
                         found.interval->low, found.interval->high, least, most));
    }

    void note(bool met, const std::string& text) {
        fmt::print("{:>6}: {}\n", met ? "met" : "MISSED", text);
        std::fflush(stdout);
        all_met = all_met && met;
    }

    bool all_met = true;
};

void broadcast_targets(Targets& targets, int threads) {
    const OperatorRequest request{"broadcast_axis", {"1x1024x1"}, {"axis=0,2", "size=1024,8"}};
    const Maker tuned = planned(request, {.threads = threads});
    targets.within(
        10, INFINITY, "broadcast, naive over tuned",
        ratio_of(tuned, planned(request, {.threads = threads, .broadcast = Variant::Naive}), 2));
    targets.within(0, 1.5, "broadcast, tuned over memset",
                   ratio_of(library_call(32 << 20, false), tuned, 20));
    targets.within(
        1 / 1.03, 1.03, "broadcast, tuned int64 over int32",
        ratio_of(planned(request, {.index = IndexWidth::Bits32, .threads = threads}), tuned, 40));
}

void batch_norm_targets(Targets& targets, int threads) {
    for (const DType dtype : {DType::F32, DType::F16}) {
        const TensorType type{dtype, {26, 64, 112, 112}};
        for (int axis = 0; axis < 4; ++axis) {
            const OperatorRequest request{"BatchNorm",
                                          {fmt::format("{}:26x64x112x112", name_of(dtype))},
                                          {fmt::format("axis={}", axis), "fix_gamma=False"}};
            targets.within(
                0, 1.3,
                fmt::format("BatchNorm of {} on axis {}, tuned over memcpy", type.text(), axis),
                ratio_of(library_call(static_cast<int64_t>(type.bytes()), true),
                         planned(request, {.threads = threads}), 4));
        }
    }
}

// The dynamic model meets three sizes by turns. Both sides put the inputs in place each time.
void batch_targets(Targets& targets, int threads) {
    for (const OperatorRequest& request :
         {OperatorRequest{"Gemm", {"1x12544", "12544x1024", "1024"}, {}, true},
          OperatorRequest{"Conv", {"1x64x14x14", "64x64x3x3", "64"}, {"pads=1,1,1,1"}, true}}) {
        const Graph graph = single_operator(request);
        std::vector<Tensors> batches;
        for (const int64_t size : {1, 8, 32}) {
            batches.push_back(make_inputs(graph, {.dims = {{"batch", size}}}).tensors);
        }
        const Maker fixed = [&]() -> Work {
            const auto sessions = std::make_shared<std::list<Session>>();
            for (const Tensors& batch : batches) {
                sessions->emplace_back(graph, Options{.threads = threads}, batch);
            }
            return [&, sessions] {
                auto batch = batches.begin();
                for (Session& session : *sessions) {
                    session.put(*batch++);
                    session.plan().run();
                }
            };
        };
        const Maker dynamic = [&]() -> Work {
            return [&, model = std::make_shared<Model>(graph, Options{.threads = threads})] {
                for (const Tensors& batch : batches) {
                    model->feed(batch);
                    model->session().plan().run();
                }
            };
        };
        targets.within(
            0, 1.03, request.type + " at batches 1, 8 and 32, sizes seen before over static plans",
            ratio_of(fixed, dynamic, 8));
    }
}

void reshape_target(Targets& targets) {
    const Graph graph = zoo_model("reshape_chain");
    const Session session(graph, {}, make_inputs(graph, {}).tensors);
    const Step& reshape = session.plan().steps().at(1);
    targets.note(!reshape.kernel.run && reshape.buffers.in(0) == reshape.buffers.out(),
                 fmt::format("a reshape in place moves {} bytes", reshape.cost.bytes));
}

}  // namespace
}  // namespace opscope::engine

int main() try {
    using namespace opscope::engine;
    Targets targets;
    reshape_target(targets);
    for (const int threads : {1, 2}) {
        fmt::print("{} thread{}\n", threads, threads == 1 ? "" : "s");
        broadcast_targets(targets, threads);
        batch_norm_targets(targets, threads);
        batch_targets(targets, threads);
    }
    return targets.all_met ? 0 : 1;
} catch (const std::exception& error) {
    std::fputs(error.what(), stderr);
    return 2;
}
