// Everything that one build did, on one time axis, and how to look at any part of it quickly.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/files.h"
#include "storage/profile.h"

namespace opscope::storage {

enum class EventKind : uint8_t { Op, Kernel, Memcpy, Memset, Api, Range };

std::string_view name_of(EventKind kind);
std::optional<EventKind> event_kind(std::string_view name);

/// No event starts or lasts beyond this, so that sums of two times cannot overflow.
inline constexpr int64_t kLatestNs = std::numeric_limits<int64_t>::max() / 4;

/// From `begin_ns` up to, but without, `end_ns`. The default holds every event.
struct Window {
    int64_t begin_ns = 0;
    int64_t end_ns = std::numeric_limits<int64_t>::max();

    bool operator==(const Window&) const = default;
};

/// A thread, or a stream of a device.
struct Track {
    std::string process;  ///< "GPU 0"; empty in a recording
    std::string thread;   ///< "stream 7"
    bool device = false;

    [[nodiscard]] std::string title() const {
        return process.empty() ? thread : process + " / " + thread;
    }
    bool operator==(const Track&) const = default;
};

/// One row of a track. An event lies in the first lane that is free when it starts, so one that is
/// nested in another lies below it.
struct Lane {
    int id = 0;
    int track = 0;
    int depth = 0;
    int64_t events = 0;
};

/// What many events share. Two operators of one name have two of these.
struct EventName {
    std::string text;
    EventKind kind = EventKind::Op;
    int op = -1;  ///< the operator that the event is, or is part of, or was launched by

    bool operator==(const EventName&) const = default;
};

/// A sampled run of a recording, or an iteration of a trace. A recording's runs lie one after the
/// other on the axis, with a gap between them that means nothing.
struct TimelineRun {
    int trial = 0;
    int run = 0;    ///< with `trial`, the same as in `SampledRun`
    Window window;  ///< with the device's work, and so it may overlap the next

    bool operator==(const TimelineRun&) const = default;
};

struct EventId {
    int lane = 0;  ///< a `Lane::id`
    int64_t position = 0;

    auto operator<=>(const EventId&) const = default;
};

struct TimelineEvent {
    EventId id;
    int64_t start_ns = 0;
    int64_t duration_ns = 0;
    int name = 0;      ///< in `Timeline::names`
    int run = -1;      ///< in `Timeline::runs`
    int details = -1;  ///< for `Timeline::details`
    std::optional<EventId> launcher;

    bool operator==(const TimelineEvent&) const = default;
};

/// What to draw: one event, or the longest of several that start within about a pixel.
struct Slice {
    EventId id;
    int64_t start_ns = 0;
    int64_t duration_ns = 0;
    int name = 0;
    int64_t events = 1;  ///< how many it stands for
    Window extent;       ///< of them all: paint this, and a busy lane has no holes
};

struct NameSummary {
    int name = 0;
    int64_t events = 0;
    int64_t total_ns = 0;  ///< inside the window
    int64_t longest_ns = 0;

    bool operator==(const NameSummary&) const = default;
};

enum class Direction : uint8_t { Forward, Backward };

/// Keeps the file open. Any thread may call it, and a long scan does not hold up `slices`.
/// Whatever reads events throws `InputError` if the file is damaged.
class Timeline {
public:
    /// Reads no events of a trace. The bounded sample of a recording is indexed here.
    Timeline(const fs::path& path, int case_id, const std::string& build);
    Timeline(const Timeline&) = delete;
    Timeline& operator=(const Timeline&) = delete;
    ~Timeline();

    [[nodiscard]] const std::vector<Track>& tracks() const;
    /// From top to bottom: by track, then by depth. Empty if the build has no events.
    [[nodiscard]] const std::vector<Lane>& lanes() const;
    [[nodiscard]] const Lane& lane(int id) const;
    [[nodiscard]] const std::vector<EventName>& names() const;
    [[nodiscard]] const std::vector<TimelineRun>& runs() const;
    /// From 0 to the end of the last event or run.
    [[nodiscard]] Window extent() const;

    /// In order of time, at most one for each `pixel_ns`; with 0, one for each event. The time that
    /// it takes goes with the number of pixels, not of events.
    [[nodiscard]] std::vector<Slice> slices(int lane, Window window, int64_t pixel_ns) const;

    [[nodiscard]] TimelineEvent event(EventId id) const;
    /// Grid, block, registers, shapes, and whatever else the trace said of the event.
    [[nodiscard]] Properties details(const TimelineEvent& event) const;

    // The rest read every event of the window: call them off the interface thread.

    /// Visits the events that reach into the window, by their start and the outer one first, until
    /// `visit` returns false. No `lanes` means all.
    void scan(Window window, std::span<const int> lanes,
              const std::function<bool(const TimelineEvent&)>& visit) const;
    /// The largest total first.
    [[nodiscard]] std::vector<NameSummary> summary(Window window,
                                                   std::span<const int> lanes = {}) const;
    /// The names that hold `text`, in either case of its letters.
    [[nodiscard]] std::vector<int> names_holding(std::string_view text) const;
    /// The first `limit` events with one of these names that start in the window, or the last.
    [[nodiscard]] std::vector<TimelineEvent> find(std::span<const int> names, Window window,
                                                  size_t limit,
                                                  Direction direction = Direction::Forward) const;
    /// The device's events whose launcher this is.
    [[nodiscard]] std::vector<TimelineEvent> launched_by(EventId launcher) const;

private:
    std::unique_ptr<class TimelineStore> store_;
};

}  // namespace opscope::storage
