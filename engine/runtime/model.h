// A model that meets inputs of changing sizes, and keeps a plan for each of the latest.
#pragma once

#include <list>

#include "engine/runtime/session.h"

namespace opscope::engine {

enum class Occasion : uint8_t { FirstSize, NewSize, SeenSize };

struct Preparation {
    Occasion occasion = Occasion::FirstSize;
    int64_t duration_ns = 0;  ///< without copying the inputs into a plan that it had
};

/// Under `batch=dynamic` its plans share their packed weights. Under `batch=static` it has one
/// plan, and prepares everything again for another size. Unlike a lone `Session`, it holds on to
/// the weights as they were read.
class Model {
public:
    static constexpr size_t kMostPlans = 16;
    static constexpr size_t kMostArenaBytes = size_t{2} << 30;

    Model(Graph graph, Options options, Ranges ranges = {})
        : graph_(std::move(graph)), options_(std::move(options)), ranges_(std::move(ranges)) {}

    /// Makes `session` one that is ready to run on these inputs.
    Preparation feed(const Tensors& inputs);

    /// Only after `feed`.
    [[nodiscard]] Session& session() { return plans_.front().session; }
    [[nodiscard]] const Graph& graph() const { return graph_; }
    [[nodiscard]] size_t plan_count() const { return plans_.size(); }
    /// The size of the weights that were derived or packed for the present plan, and not reused.
    [[nodiscard]] size_t prepared_bytes() const { return plans_.front().derived.computed_bytes(); }

private:
    struct Kept {
        Kept(const Model& model, const Tensors& inputs, std::vector<const DerivedConstants*> others)
            : derived(std::move(others)),
              session(model.graph_, model.options_, inputs, model.ranges_, &derived) {}

        DerivedConstants derived;
        Session session;
    };

    bool reuse_plan(const Tensors& inputs, int64_t& copying_ns);
    void add_plan(const Tensors& inputs);

    Graph graph_;
    Options options_;
    Ranges ranges_;
    std::list<Kept> plans_;  // the latest to be used comes first
};

}  // namespace opscope::engine
