#include "storage/timeline/timeline.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <queue>
#include <utility>

#include "common/text.h"
#include "storage/timeline/store.h"

namespace opscope::storage {
namespace {

constexpr auto kKindNames =
    std::to_array<std::string_view>({"op", "kernel", "memcpy", "memset", "api", "range"});

// An instant at the window's first moment is in it; an event that ends there is not.
bool reaches_into(Window window, const Group& group) {
    return group.slice.extent.begin_ns < window.end_ns &&
           (group.slice.extent.end_ns > window.begin_ns || group.last_start_ns >= window.begin_ns);
}

// Walks down a lane's levels, and visits in order the largest groups that are no wider than a
// pixel.
class Descent {
public:
    Descent(TimelineStore& store, int lane, Window window, int64_t pixel_ns)
        : store_(&store),
          lane_(lane),
          window_(window),
          pixel_ns_(pixel_ns),
          levels_(store.index().lanes.at(lane).top_level + 1) {}

    /// Until `visit` returns false.
    template <typename Visit>
    void run(const Visit& visit) {
        const int top = static_cast<int>(levels_.size()) - 1;
        walk(top, 0, std::ssize(*store_->groups(lane_, top, 0)), visit);
    }

private:
    struct Place {
        TimelineStore::Page page;
        int64_t number = -1;
        int64_t next = 0;
    };

    template <typename Visit>
    // NOLINTNEXTLINE(misc-no-recursion): once for each level, and a lane has at most 32
    bool walk(int level, int64_t first, int64_t count, const Visit& visit) {
        Place& place = levels_[level];
        if (place.number != first / kPageEntries) {
            place.number = first / kPageEntries;
            place.page = store_->groups(lane_, level, place.number);
        }
        expect(first >= place.next && first % kPageEntries + count <= std::ssize(*place.page),
               "the zoom summaries do not fit together");
        place.next = first + count;
        // NOLINTNEXTLINE(readability-use-anyofallof): it visits in order, and is no test
        for (const Group& group : std::span(*place.page).subspan(first % kPageEntries, count)) {
            if (!reaches_into(window_, group)) {
                continue;
            }
            const bool whole =
                level == 0 || group.last_start_ns - group.slice.extent.begin_ns < pixel_ns_;
            if (!(whole ? visit(group.slice)
                        : walk(level - 1, group.first_child, group.children, visit))) {
                return false;
            }
        }
        return true;
    }

    TimelineStore* store_;
    int lane_;
    Window window_;
    int64_t pixel_ns_;
    std::vector<Place> levels_;
};

// Steps through the events of one lane that reach into a window.
class Cursor {
public:
    Cursor(TimelineStore& store, int lane, Window window)
        : store_(&store), lane_(store.index().lanes.at(lane).lane), window_(window) {
        next_ = lane_.events;
        Descent(store, lane, window, 0).run([&](const Slice& slice) {
            next_ = slice.id.position;
            return false;
        });
    }

    /// Moves to the next event, and at first to the first.
    bool advance() {
        while (next_ < lane_.events) {
            at_ = next_ % kPageEntries;
            if (page_.empty() || at_ == 0) {
                page_ = store_->events(lane_.id, next_ / kPageEntries);
            }
            next_ = event().start_ns < window_.end_ns ? next_ + 1 : lane_.events;
            if (reaches_into(window_, group_of(event()))) {
                return true;
            }
        }
        return false;
    }
    [[nodiscard]] const TimelineEvent& event() const { return page_[at_]; }
    [[nodiscard]] auto order() const {
        return std::tuple(event().start_ns, -event().duration_ns, lane_.depth, lane_.id);
    }

private:
    TimelineStore* store_;
    Lane lane_;
    Window window_;
    std::vector<TimelineEvent> page_;
    int64_t at_ = 0;
    int64_t next_ = 0;
};

std::vector<int> or_all(std::span<const int> lanes, const TimelineIndex& index) {
    std::vector<int> ids(lanes.begin(), lanes.end());
    if (ids.empty()) {
        ids.resize(index.lanes.size());
        std::iota(ids.begin(), ids.end(), 0);
    }
    return ids;
}

}  // namespace

std::string_view name_of(EventKind kind) {
    return kKindNames[static_cast<size_t>(kind)];
}

std::optional<EventKind> event_kind(std::string_view name) {
    const auto* const found = std::ranges::find(kKindNames, name);
    if (found == kKindNames.end()) {
        return std::nullopt;
    }
    return static_cast<EventKind>(found - kKindNames.begin());
}

Timeline::Timeline(const fs::path& path, int case_id, const std::string& build)
    : store_(naming_damage(
          path, [&] { return std::make_unique<TimelineStore>(path, case_id, build); })) {}

Timeline::~Timeline() = default;

const std::vector<Track>& Timeline::tracks() const {
    return store_->index().tracks;
}

const std::vector<Lane>& Timeline::lanes() const {
    return store_->index().ordered_lanes;
}

const Lane& Timeline::lane(int id) const {
    return store_->index().lanes.at(id).lane;
}

const std::vector<EventName>& Timeline::names() const {
    return store_->index().names;
}

const std::vector<TimelineRun>& Timeline::runs() const {
    return store_->index().runs;
}

Window Timeline::extent() const {
    return {0, store_->index().end_ns};
}

std::vector<Slice> Timeline::slices(int lane, Window window, int64_t pixel_ns) const {
    std::vector<Slice> slices;
    int64_t pixel = -1;
    const auto add = [&](const Slice& slice) {
        // Pixels count from time 0, so that panning does not change which event is shown.
        if (pixel_ns > 0 && std::exchange(pixel, slice.extent.begin_ns / pixel_ns) ==
                                slice.extent.begin_ns / pixel_ns) {
            absorb(slices.back(), slice);
        } else {
            slices.push_back(slice);
        }
        return true;
    };
    naming_damage(store_->path(), [&] { Descent(*store_, lane, window, pixel_ns).run(add); });
    return slices;
}

TimelineEvent Timeline::event(EventId id) const {
    if (id.position < 0 || id.position >= lane(id.lane).events) {
        throw std::out_of_range("there is no such event");
    }
    return naming_damage(store_->path(), [&] {
        return store_->events(id.lane, id.position / kPageEntries)[id.position % kPageEntries];
    });
}

Properties Timeline::details(const TimelineEvent& event) const {
    return naming_damage(store_->path(), [&] { return store_->details(event.details); });
}

void Timeline::scan(Window window, std::span<const int> lanes,
                    const std::function<bool(const TimelineEvent&)>& visit) const {
    const auto later = [](const Cursor* a, const Cursor* b) { return a->order() > b->order(); };
    std::priority_queue<Cursor*, std::vector<Cursor*>, decltype(later)> queue;
    const auto advance = [&](Cursor& cursor) {
        if (naming_damage(store_->path(), [&] { return cursor.advance(); })) {
            queue.push(&cursor);
        }
    };
    std::vector<Cursor> cursors;
    for (const int lane : or_all(lanes, store_->index())) {
        naming_damage(store_->path(), [&] { cursors.emplace_back(*store_, lane, window); });
    }
    std::ranges::for_each(cursors, advance);
    while (!queue.empty() && visit(queue.top()->event())) {
        Cursor& cursor = *queue.top();
        queue.pop();
        advance(cursor);
    }
}

std::vector<NameSummary> Timeline::summary(Window window, std::span<const int> lanes) const {
    std::vector<NameSummary> rows(names().size());
    for (const int lane : or_all(lanes, store_->index())) {
        scan(window, {&lane, 1}, [&](const TimelineEvent& event) {
            const int64_t inside = std::min(event.start_ns + event.duration_ns, window.end_ns) -
                                   std::max(event.start_ns, window.begin_ns);
            NameSummary& row = rows[event.name];
            row = {event.name, row.events + 1, std::min(row.total_ns + inside, kLatestNs),
                   std::max(row.longest_ns, event.duration_ns)};
            return true;
        });
    }
    std::erase_if(rows, [](const NameSummary& row) { return row.events == 0; });
    std::ranges::stable_sort(rows, std::greater{}, &NameSummary::total_ns);
    return rows;
}

std::vector<int> Timeline::names_holding(std::string_view text) const {
    const std::string wanted = to_lower(text);
    std::vector<int> found;
    for (int id = 0; id < std::ssize(names()); ++id) {
        if (to_lower(names()[id].text).find(wanted) != std::string::npos) {
            found.push_back(id);
        }
    }
    return found;
}

std::vector<TimelineEvent> Timeline::find(std::span<const int> names, Window window, size_t limit,
                                          Direction direction) const {
    std::vector<bool> wanted(this->names().size());
    for (const int name : names) {
        wanted.at(name) = true;
    }
    window = {std::max<int64_t>(window.begin_ns, 0), std::min(window.end_ns, extent().end_ns + 1)};
    const bool forward = direction == Direction::Forward;
    std::vector<TimelineEvent> found;
    // Pages are read forwards, so a search backwards takes ever larger parts from the window's end.
    int64_t step = forward ? window.end_ns : 1024;
    while (!names.empty() && window.begin_ns < window.end_ns && found.size() < limit) {
        const Window part{std::max(window.end_ns - step, window.begin_ns), window.end_ns};
        std::vector<TimelineEvent> more;
        scan(part, {}, [&](const TimelineEvent& event) {
            if (wanted[event.name] && event.start_ns >= part.begin_ns) {
                more.push_back(event);
            }
            return !forward || more.size() < limit;
        });
        if (!forward) {
            std::ranges::reverse(more);
        }
        more.resize(std::min(more.size(), limit - found.size()));
        found.insert(found.end(), more.begin(), more.end());
        window.end_ns = part.begin_ns;
        step = std::min(step, kLatestNs) * 2;
    }
    return found;
}

std::vector<TimelineEvent> Timeline::launched_by(EventId launcher) const {
    std::vector<TimelineEvent> found;
    for (const StoredLane& stored : store_->index().lanes) {
        if (stored.launched) {
            scan({}, {&stored.lane.id, 1}, [&](const TimelineEvent& event) {
                if (event.launcher == launcher) {
                    found.push_back(event);
                }
                return true;
            });
        }
    }
    std::ranges::stable_sort(found, {}, &TimelineEvent::start_ns);
    return found;
}

}  // namespace opscope::storage
