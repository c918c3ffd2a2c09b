// The part of one build's events that the timeline shows, and what is derived from it.
#pragma once

#include <QString>
#include <map>

#include "storage/timeline/timeline.h"
#include "views/workspace/workspace.h"

namespace opscope::views {

/// In nanoseconds from the start of what is shown.
struct Span {
    double start = 0;
    double end = 0;
};

struct RunChoice {
    enum class Kind : uint8_t { Median, Slowest, Numbered, Everything };

    Kind kind = Kind::Median;
    int number = 1;
};

/// The place in `Theme::types` for whatever has no type in the legend.
inline constexpr uint8_t kOtherShade = 9;

/// A build's events, which all its runs share.
struct SideEvents {
    SideEvents(std::shared_ptr<const Pairing> pair, size_t index);

    struct Look {
        uint8_t shade = 0;
        int row = -1;
    };

    /// Whether Opscope recorded it, and so it has one lane with each operator once in each run.
    [[nodiscard]] bool is_recording() const;
    /// An operator of a recording goes by its type, since the modules above it give its place.
    [[nodiscard]] const std::string& label_of(int name) const;

    std::shared_ptr<const Pairing> pairing;
    const PairSide& side;
    storage::Timeline timeline;
    /// The pair's costliest types of operators, each with the shade of its position. An event has
    /// the shade of the operator that it is, lies in, or was launched by.
    std::vector<std::string> types;
    std::vector<Look> looks;  ///< by name
};

struct ModuleSpan {
    Span span;
    QString name;
    Selection selection;
};

struct MemorySpan {
    Span span;
    double bytes = 0;
};

struct ShownRun {
    std::shared_ptr<const SideEvents> events;
    storage::Window window;
    bool single = false;  ///< one run, and not everything
    QString caption;
    std::map<int, Span> rows;                      ///< where each first runs, in a single run
    std::vector<std::vector<ModuleSpan>> modules;  ///< by depth, in a single run of a recording
    std::vector<MemorySpan> memory;                ///< likewise
    double peak_bytes = 0;

    [[nodiscard]] Span span_of(int64_t start_ns, int64_t duration_ns) const {
        return {static_cast<double>(start_ns - window.begin_ns),
                static_cast<double>(start_ns - window.begin_ns + duration_ns)};
    }
    /// The part of `window` that the span covers.
    [[nodiscard]] storage::Window window_of(Span span) const;
};

/// Everything, whatever the choice, if the build has no runs.
ShownRun shown_run(std::shared_ptr<const SideEvents> events, RunChoice choice);

}  // namespace opscope::views
