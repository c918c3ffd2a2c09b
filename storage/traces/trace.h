// What every reader makes of a trace: a spool of small events, and the tables that they point into.
#pragma once

#include <limits>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "storage/timeline/timeline.h"
#include "storage/traces/privacy.h"
#include "storage/traces/spool.h"

namespace opscope::storage {

/// What a range says about the events inside it.
enum class RangeRole : uint8_t {
    None,
    Module,    ///< its name is a part of its operators' names
    Scope,     ///< an annotation: likewise, and its time outside them has a row
    Wrapper,   ///< a call that holds a model's operators; its time outside them has a row
    Compiled,  ///< likewise, but one inside another is the same row
    Step,      ///< an iteration, by the convention of its profiler
    Run,       ///< an iteration that an export of ours marks; it is not an event
};

struct OperatorLabel {
    Operator op;
    /// Whether it is a node of a graph, which its name identifies. A call of an eager framework is
    /// identified by its scope and its shapes.
    bool named = false;
    std::vector<SourceNode> nodes;  ///< if it is not just its own node
    bool on_host = false;           ///< whether it is known to do its work in its call
};

struct Label {
    std::string text;
    EventKind kind = EventKind::Range;
    RangeRole role = RangeRole::None;
    /// The operator that the event is. For a device's event, its operator if the trace names it.
    std::shared_ptr<OperatorLabel> op;
    std::string node_type;  ///< for a device's event that tells only this of its operator
};

inline bool is_device_work(EventKind kind) {
    return kind == EventKind::Kernel || kind == EventKind::Memcpy || kind == EventKind::Memset;
}

inline Window window_of(const RawEvent& event) {
    return {event.start_ns, event.start_ns + event.duration_ns};
}

inline int64_t length_of(Window window) {
    return window.end_ns - window.begin_ns;
}

/// A `#` for each number, so that "step 7" and "step 12" are of one family.
std::string without_numbers(std::string_view text);

class Trace {
public:
    static constexpr uint64_t kUnknownProcess = 0;

    std::string name;    ///< of its build, if the trace gives one
    std::string format;  ///< "pytorch"
    Properties versions;
    std::vector<std::string> warnings;
    bool starts_cold = false;   ///< whether its first iteration is the model's first run
    int64_t python_frames = 0;  ///< that were left out
    Scrubber scrubber;

    /// The label that `key` stands for. `make` is called only for a new key.
    template <typename Make>
    int label(const std::string& key, const Make& make) {
        const auto found = label_ids_.find(key);
        return found != label_ids_.end() ? found->second : add_label(key, make());
    }
    /// Once this is true, a reader leaves numbers and shapes out of its labels.
    [[nodiscard]] bool crowded() const { return labels_.size() >= kRoomyLabels; }

    /// Likewise, or -1 once there are too many.
    template <typename Make>
    int details(const std::string& key, const Make& make) {
        const auto found = details_ids_.find(key);
        if (found != details_ids_.end()) {
            return found->second;
        }
        if (details_.size() == kMostDetails) {
            count_loss("events whose details were beyond the 100,000 sets that are kept");
            return -1;
        }
        details_.push_back(make());
        return details_ids_[key] = static_cast<int>(details_.size()) - 1;
    }

    /// `process` is any number that the tracks of one process share.
    int add_track(Track track, uint64_t process = kUnknownProcess);
    /// An event whose times are out of range is counted as lost, or as `untimed`.
    void add(RawEvent event);
    /// `what` comes before the count in a warning, and must outlive the trace.
    void count_loss(std::string_view what) { ++losses_[what]; }
    /// After the last event: scrubs the names, and turns the losses into warnings.
    void finish();

    [[nodiscard]] const std::vector<Label>& labels() const { return labels_; }
    [[nodiscard]] const std::vector<Properties>& all_details() const { return details_; }
    [[nodiscard]] std::vector<Track>& tracks() { return tracks_; }
    [[nodiscard]] uint64_t process_of(int track) const { return processes_[track]; }
    /// The labels of the device's work that has no valid time, by its link. These are not events.
    [[nodiscard]] const std::unordered_multimap<uint64_t, int>& untimed() const { return untimed_; }
    [[nodiscard]] int64_t events() const { return spool_.size(); }
    [[nodiscard]] int64_t events_with(int label) const { return counts_[label]; }
    [[nodiscard]] bool has(EventKind kind) const {
        return (kinds_ >> static_cast<int>(kind) & 1U) != 0;
    }
    /// Of its events and their labels, and so the same however its file was saved.
    [[nodiscard]] uint64_t hash() const { return hash_; }
    /// Of all events, on the trace's own clock.
    [[nodiscard]] Window extent() const { return extent_; }
    /// Visits the events in the spool's order, with times that count from the first.
    void replay(const std::function<void(const RawEvent&)>& visit);

private:
    static constexpr size_t kRoomyLabels = 200'000;
    static constexpr size_t kMostDetails = 100'000;

    int add_label(const std::string& key, Label label);
    void keep(RawEvent event);

    std::vector<Label> labels_;
    std::vector<int64_t> counts_;
    std::unordered_map<std::string, int> label_ids_;
    std::vector<Properties> details_;
    std::unordered_map<std::string, int> details_ids_;
    std::vector<Track> tracks_;
    std::vector<uint64_t> processes_;
    std::unordered_multimap<uint64_t, int> untimed_;
    std::vector<RawEvent> at_zero_;  ///< a device's work whose start may be missing
    std::map<std::string_view, int64_t> losses_;
    unsigned kinds_ = 0;
    uint64_t hash_ = 0;
    Window extent_{std::numeric_limits<int64_t>::max(), std::numeric_limits<int64_t>::min()};
    Spool spool_;
};

}  // namespace opscope::storage
