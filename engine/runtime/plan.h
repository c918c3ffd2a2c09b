// A graph made ready to run for one set of input shapes: kernels, and the addresses they work on.
#pragma once

#include <string>
#include <vector>

#include "engine/runtime/steps.h"

namespace opscope::engine {

struct Event {
    int32_t step = 0;
    int64_t start_ns = 0;
    int64_t end_ns = 0;
};

/// Told of each step when it ends. The time that it takes counts toward the next step.
class Observer {
public:
    Observer() = default;
    Observer(const Observer&) = delete;
    Observer& operator=(const Observer&) = delete;
    virtual ~Observer() = default;

    virtual void on_step(const Event& event) = 0;
};

class EagerRunner;

class Plan {
public:
    /// Places every tensor, and all scratch memory, in one arena, and in a second on a GPU. Under
    /// `mode=eager` it places nothing, and leaves each step to an `EagerRunner`.
    Plan(Graph graph, std::vector<Step> steps, const Options& options);

    /// Chooses nothing, and allocates only within the operators of computed.h. It ends when a GPU
    /// is done too, while an observer hears of each step there as soon as it is queued.
    void run();
    void run(Observer& observer);
    /// For those who look between the steps. All earlier ones must have run.
    void run_step(size_t position);

    [[nodiscard]] const Graph& graph() const { return graph_; }
    /// One for each of the graph's nodes.
    [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
    [[nodiscard]] bool uses_gpu() const { return uses_gpu_; }
    /// On both sides.
    [[nodiscard]] size_t arena_bytes() const { return arena_bytes_; }
    /// An input or a result where it lies in the plan, in its own layout. Later steps may reuse
    /// that memory. From a GPU it is a copy.
    [[nodiscard]] Tensor tensor(ValueId id) const;
    /// Gives later steps these elements, of the value's own type and layout.
    void overwrite(ValueId id, const Tensor& elements);
    /// Copies of the last run's outputs.
    [[nodiscard]] Tensors outputs() const;

private:
    [[nodiscard]] std::vector<ValueId> owners() const;
    [[nodiscard]] std::pair<Memory, Place> locate(ValueId id) const;
    void place_tensors();
    void allocate_arenas(size_t host_bytes, size_t device_bytes);

    Graph graph_;
    std::vector<Step> steps_;
    std::vector<std::byte*> addresses_;
    std::vector<Place> places_;
    bool uses_gpu_ = false;
    size_t arena_bytes_ = 0;
    std::array<Memory, 2> arenas_;  // by place
    std::shared_ptr<EagerRunner> eager_;
};

}  // namespace opscope::engine
