#include "engine/runtime/open_axes.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "common/text.h"
#include "engine/runtime/axis_names.h"

namespace opscope::engine {
namespace {

struct OpenAxis {
    std::string name;
    Dimension declared;  // with no name where the model has a placeholder
    size_t input = 0;    // where it first occurs
    size_t position = 0;
    AxisUse use = AxisUse::Unknown;
    bool doubtful = false;  // a batch only by its position, and its name may mean something else
    bool is_sum = false;    // of others, which are then guessed first
};

// The sizes that are tried for what is left open.
struct SizeGuess {
    int64_t side = 224;
    int64_t length = 128;
    int single = -1;  // an axis that is 1, as the new tokens are in some decoders
};

// The sizes that are known so far, and what follows from them.
class SizeSolver {
public:
    SizeSolver(size_t count, std::vector<Formula> zeros)
        : sizes_(count), readers_(count), zeros_(std::move(zeros)) {
        for (size_t i = 0; i < zeros_.size(); ++i) {
            for (const auto& [axes, factor] : zeros_[i].terms) {
                std::ranges::for_each(axes, [&](int axis) { readers_[axis].insert(i); });
            }
            pending_.insert(i);
        }
    }

    [[nodiscard]] std::optional<int64_t> size(int axis) const { return sizes_[axis]; }

    void set(int axis, int64_t size) {
        sizes_[axis] = size;
        pending_.insert(readers_[axis].begin(), readers_[axis].end());
    }

    // Where two relations disagree, the earlier one wins.
    void deduce() {
        while (!pending_.empty()) {
            solve(zeros_[pending_.extract(pending_.begin()).value()]);
        }
    }

    [[nodiscard]] bool all_hold() const {
        return std::ranges::all_of(zeros_, [&](const Formula& zero) {
            const std::optional<Line> line = line_of(zero);
            return line && std::abs(line->rest) < kSlack;
        });
    }

private:
    static constexpr double kSlack = 1e-6;

    // slope x axis + rest
    struct Line {
        int axis = -1;
        double slope = 0;
        double rest = 0;
        bool alone = true;  // whether no other axis has a part in it
    };

    [[nodiscard]] std::optional<Line> line_of(const Formula& formula) const {
        Line line;
        for (auto [axes, factor] : formula.terms) {
            bool open = false;
            for (const int axis : axes) {
                if (sizes_[axis]) {
                    factor *= static_cast<double>(*sizes_[axis]);
                    line.alone = false;
                } else if (std::exchange(open, true) || (line.axis >= 0 && line.axis != axis)) {
                    return std::nullopt;
                } else {
                    line.axis = axis;
                }
            }
            (open ? line.slope : line.rest) += factor;
        }
        return line;
    }

    void solve(const Formula& zero) {
        const std::optional<Line> line = line_of(zero);
        if (!line || line->slope == 0) {
            return;
        }
        const double size = -line->rest / line->slope;
        if (std::abs(size - std::round(size)) < kSlack && size > (line->alone ? 0.5 : -0.5) &&
            size < 0x1p53) {
            set(line->axis, std::llround(size));
        }
    }

    std::vector<std::optional<int64_t>> sizes_;
    std::vector<std::set<size_t>> readers_;
    std::vector<Formula> zeros_;
    std::set<size_t> pending_;
};

class OpenAxes {
public:
    OpenAxes(const Graph& graph, const std::vector<std::optional<Shape>>& known)
        : graph_(&graph), known_(&known), slots_(known.size()) {
        for (size_t input = 0; input < known.size(); ++input) {
            list_axes(input);
        }
        relate();
        for (OpenAxis& axis : axes_) {
            axis.use = axis.use == AxisUse::Unknown ? use_by_place(axis) : axis.use;
        }
        for (OpenAxis& axis : axes_) {
            settle_use(axis);
        }
    }

    // With what the user has said.
    [[nodiscard]] SizeSolver solver(const AxisSizes& dims) const {
        SizeSolver solver(axes_.size(), zeros_);
        for (size_t input = 0; input < slots_.size(); ++input) {
            for (size_t i = 0; (*known_)[input] && i < slots_[input].size(); ++i) {
                if (const int axis = slots_[input][i]; axis >= 0 && !solver.size(axis)) {
                    solver.set(axis, (*(*known_)[input])[i]);
                }
            }
        }
        require_known(dims);
        for (int i = 0; i < std::ssize(axes_); ++i) {
            const bool as_batch = !dims.contains(axes_[i].name) && axes_[i].use == AxisUse::Batch;
            const auto given = dims.find(as_batch ? "batch" : axes_[i].name);
            if (given == dims.end() ||
                (as_batch && solver.size(i) && axes_[i].declared.name.empty())) {
                continue;
            }
            require(solver.size(i).value_or(given->second) == given->second,
                    "--dim {}={} disagrees with an input's shape, which makes it {}", given->first,
                    given->second, solver.size(i).value_or(0));
            solver.set(i, given->second);
        }
        solver.deduce();
        return solver;
    }

    // Gives every axis a size, and returns those that were guessed.
    std::vector<int> complete(SizeSolver& solver, const SizeGuess& guess) const {
        const int64_t batch = known_batch(solver);
        std::vector<int> guessed;
        const auto take = [&](int i) {
            const OpenAxis& axis = axes_[i];
            const bool is_batch = axis.use == AxisUse::Batch;
            solver.set(i, is_batch ? batch : guessed_size(i, guess));
            if (is_batch ? axis.doubtful : axis.declared.usual == 0 || axis.declared.guessed) {
                guessed.push_back(i);
            }
        };
        for (const int round : {0, 1, 2}) {
            for (int i = 0; i < std::ssize(axes_); ++i) {
                const int own = axes_[i].use == AxisUse::Batch ? 0 : 1;
                if (solver.size(i) || (axes_[i].is_sum ? 2 : own) != round) {
                    continue;
                }
                take(i);
                // An image stays square, rather than have one side make up for the other.
                if (i + 1 < std::ssize(axes_) && !solver.size(i + 1) && is_side(i) &&
                    is_side(i + 1)) {
                    take(i + 1);
                }
                solver.deduce();
            }
        }
        return guessed;
    }

    // What to try when the graph does not accept the first guess.
    [[nodiscard]] std::vector<SizeGuess> other_guesses(const std::vector<int>& guessed) const {
        std::vector<int> free = guessed;
        std::erase_if(free, [&](int i) { return axes_[i].declared.usual > 0; });
        std::vector<SizeGuess> guesses;
        if (std::ranges::any_of(free, [&](int i) { return is_side(i); })) {
            for (const int side : {256, 227, 299, 384, 512, 320, 416, 640, 240, 192, 160, 150,
                                   128, 112, 100, 96,  64,  48,  32,  28,  24,  16,  12,  8}) {
                guesses.push_back({.side = side});
            }
        }
        std::erase_if(free, [&](int i) { return axes_[i].use != AxisUse::Length; });
        if (!free.empty()) {
            for (const int length : {64, 32, 16, 256, 512, 1024, 8, 4}) {
                guesses.push_back({.length = length});
            }
            guesses.insert(guesses.end(), {{.single = free[0]}, {.length = 1}});
        }
        return guesses;
    }

    [[nodiscard]] InputShapes shapes(const SizeSolver& solver,
                                     const std::vector<int>& guessed) const {
        InputShapes result;
        for (size_t input = 0; input < slots_.size(); ++input) {
            Shape& shape = result.shapes.emplace_back((*known_)[input].value_or(Shape{}));
            for (size_t i = 0; !(*known_)[input] && i < slots_[input].size(); ++i) {
                const int axis = slots_[input][i];
                shape.push_back(axis < 0 ? *declared(input)[i].size : *solver.size(axis));
            }
        }
        for (const int axis : guessed) {
            result.guessed[axes_[axis].name] = *solver.size(axis);
        }
        return result;
    }

private:
    [[nodiscard]] const std::vector<Dimension>& declared(size_t input) const {
        return *graph_->inputs[input].shape;
    }

    [[nodiscard]] bool is_side(int axis) const { return axes_[axis].use == AxisUse::Side; }

    void list_axes(size_t input) {
        const auto& shape = graph_->inputs[input].shape;
        const std::optional<Shape>& known = (*known_)[input];
        const std::string& owner = graph_->values[graph_->inputs[input].value].name;
        require(shape || known, "input '{0}' has no shape in the model; pass --shape {0}=SHAPE",
                owner);
        if (!shape || (known && known->size() != shape->size())) {
            return;
        }
        for (Dimension axis : *shape) {
            const size_t position = slots_[input].size();
            if (axis.size) {
                slots_[input].push_back(-1);
                continue;
            }
            axis.name = is_placeholder(axis.name) ? "" : axis.name;
            const std::string name =
                axis.name.empty() ? fmt::format("{}.{}", owner, position) : axis.name;
            const auto [found, is_new] = numbers_.emplace(name, static_cast<int>(axes_.size()));
            if (is_new) {
                axes_.push_back({name, axis, input, position, use_by_name(axis.name)});
            }
            slots_[input].push_back(found->second);
        }
    }

    void relate() {
        std::vector<Formula> formulas;
        for (OpenAxis& axis : axes_) {
            const Formula own = Formula::axis(static_cast<int>(formulas.size()));
            const std::optional<Formula> named = formula_by_name(axis.name, numbers_);
            formulas.push_back(named.value_or(own));
            if (named) {
                zeros_.push_back(own - *named);
                axis.is_sum = true;
                axis.use = AxisUse::Length;
            }
        }
        if (std::ranges::all_of(axes_,
                                [](const OpenAxis& axis) { return axis.use == AxisUse::Batch; })) {
            return;
        }
        std::vector<std::optional<std::vector<Formula>>> shapes(slots_.size());
        for (size_t input = 0; input < slots_.size(); ++input) {
            const std::optional<Shape>& known = (*known_)[input];
            std::vector<Formula>& sizes = shapes[input].emplace();
            for (size_t i = 0; i < (known ? known->size() : slots_[input].size()); ++i) {
                const int axis = slots_[input].empty() ? -1 : slots_[input][i];
                sizes.push_back(axis >= 0 ? formulas[axis]
                                          : Formula::number(static_cast<double>(
                                                known ? (*known)[i] : *declared(input)[i].size)));
            }
        }
        AxisRelations relations = relate_axes(*graph_, shapes);
        for (const auto& [number, use] : relations.uses) {
            OpenAxis& axis = axes_[number];
            axis.use = axis.use == AxisUse::Batch || axis.is_sum ? axis.use : use;
        }
        for (Formula& zero : relations.zeros) {
            mark_sum(zero);
            zeros_.push_back(std::move(zero));
        }
    }

    // Finds the `total` of `total = past + new`.
    void mark_sum(const Formula& zero) {
        const auto positive =
            std::ranges::count_if(zero.terms, [](const auto& term) { return term.second > 0; });
        for (const auto& [axes, factor] : zero.terms) {
            const auto alike = factor > 0 ? positive : std::ssize(zero.terms) - positive;
            if (axes.size() == 1 && alike == 1 && zero.terms.size() > 2) {
                axes_[axes[0]].is_sum = true;
            }
        }
    }

    // For an axis of which neither its name nor the graph tells.
    [[nodiscard]] AxisUse use_by_place(const OpenAxis& axis) const {
        const std::vector<Dimension>& shape = declared(axis.input);
        const auto open = [&](size_t i) { return !shape[i].size; };
        // A recurrent state is (layers, batch, width).
        if (shape.size() == 3 && axis.position == 1 && shape[0].size.value_or(0) > 1 && !open(2) &&
            axis.declared.name.empty()) {
            return AxisUse::Batch;
        }
        if (shape.size() != 4 || axis.position == 0 || !open(2) || (!open(1) && !open(3))) {
            return AxisUse::Unknown;
        }
        return axis.position == 1 && open(3) ? AxisUse::Channels : AxisUse::Side;
    }

    void settle_use(OpenAxis& axis) {
        const std::vector<int>& slots = slots_[axis.input];
        if (axis.use == AxisUse::Side && slots.size() < 3) {
            axis.use = AxisUse::Length;
        } else if (axis.use == AxisUse::Unknown) {
            const bool is_batch = axis.position == 0 && std::ranges::none_of(slots, [&](int other) {
                                      return other >= 0 && axes_[other].use == AxisUse::Batch;
                                  });
            axis.use = is_batch ? AxisUse::Batch : AxisUse::Length;
            axis.doubtful = is_batch && !is_made_up(axis.name);
        }
    }

    void require_known(const AxisSizes& dims) const {
        std::set<std::string> names;
        for (const OpenAxis& axis : axes_) {
            const bool is_batch = axis.use == AxisUse::Batch;
            if (is_batch) {
                names.insert("batch");
            }
            if (!is_batch || !axis.declared.name.empty()) {
                names.insert(axis.name);
            }
        }
        for (const auto& [name, size] : dims) {
            require(names.contains(name) || numbers_.contains(name),
                    "there is no dynamic dimension '{}'; {}", name,
                    names.empty()
                        ? "the model has none"
                        : "the model has: " + join(std::vector(names.begin(), names.end()), ", "));
        }
    }

    // An input whose batch is known gives it to the others.
    [[nodiscard]] int64_t known_batch(const SizeSolver& solver) const {
        for (int i = 0; i < std::ssize(axes_); ++i) {
            if (axes_[i].use == AxisUse::Batch && !axes_[i].doubtful && solver.size(i)) {
                return *solver.size(i);
            }
        }
        return 1;
    }

    [[nodiscard]] int64_t guessed_size(int number, const SizeGuess& guess) const {
        const OpenAxis& axis = axes_[number];
        if (axis.declared.usual > 0) {
            return axis.declared.usual;
        }
        if (axis.use == AxisUse::Length) {
            return number == guess.single ? 1 : guess.length;
        }
        return axis.use == AxisUse::Side ? guess.side : 3;
    }

    const Graph* graph_;
    const std::vector<std::optional<Shape>>* known_;
    std::vector<std::vector<int>>
        slots_;  // for each axis of each input: its number, or -1 if fixed
    std::vector<OpenAxis> axes_;
    std::map<std::string, int> numbers_;
    std::vector<Formula> zeros_;
};

double elements_in(const std::vector<Shape>& shapes) {
    double total = 0;
    for (const Shape& shape : shapes) {
        total += std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies{});
    }
    return total;
}

}  // namespace

InputShapes solve_shapes(const Graph& graph, const std::vector<std::optional<Shape>>& known,
                         const AxisSizes& dims,
                         const std::function<bool(const std::vector<Shape>&)>& accepts) {
    const OpenAxes axes(graph, known);
    const SizeSolver given = axes.solver(dims);
    SizeSolver first = given;
    const std::vector<int> guessed = axes.complete(first, {});
    std::vector<SizeGuess> guesses = axes.other_guesses(guessed);
    if (!guesses.empty()) {
        guesses.emplace(guesses.begin());
    }
    const InputShapes usual = axes.shapes(first, guessed);
    const double most = std::max(elements_in(usual.shapes), 0x1p26);
    std::optional<InputShapes> consistent;
    for (const SizeGuess& guess : guesses) {
        SizeSolver solver = given;
        const std::vector<int> tried = axes.complete(solver, guess);
        InputShapes result = axes.shapes(solver, tried);
        if (elements_in(result.shapes) > most) {
            continue;
        }
        if (graph.traceable && accepts(result.shapes)) {
            return result;
        }
        if (!consistent && solver.all_hold()) {
            consistent = std::move(result);
        }
    }
    // The engine cannot tell, and another runtime may still take the model.
    return consistent.value_or(usual);
}

std::string guess_words(const AxisSizes& guessed) {
    std::vector<std::string> sizes;
    for (const auto& [name, size] : guessed) {
        sizes.push_back(fmt::format("{}={}", name, size));
    }
    const bool one = sizes.size() == 1;
    return fmt::format("the size{} {} {} guessed; --dim {}=N sets {}", one ? "" : "s",
                       join(sizes, ", "), one ? "was" : "were", guessed.begin()->first,
                       one ? "it" : "the first");
}

std::string with_guesses(std::string error, const AxisSizes& guessed) {
    return guessed.empty() ? std::move(error) : fmt::format("{} ({})", error, guess_words(guessed));
}

}  // namespace opscope::engine
