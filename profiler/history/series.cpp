#include "profiler/history/series.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "common/text.h"

namespace opscope::profiler {
namespace {

using storage::HistoryEntry;
using storage::Measurement;

template <typename Item, typename Key, typename Projection = std::identity>
int place_in(const std::vector<Item>& items, const Key& key, Projection projection = {}) {
    const auto found = std::ranges::find(items, key, projection);
    return found == items.end() ? -1 : static_cast<int>(found - items.begin());
}

// Whether most operators of each have a namesake in the other.
bool share_operators(const Measurement& first, const Measurement& second) {
    std::set<std::string_view> names;
    size_t count = 0;
    for (const Measurement* side : {&first, &second}) {
        for (const storage::Reading& reading : side->readings) {
            if (reading.kind == "operator") {
                names.insert(reading.name);
                ++count;
            }
        }
    }
    return 3 * (count - names.size()) > 2 * names.size();
}

enum class Kinship : uint8_t { Name, Content, Operators };

bool continues(const Series& series, const HistoryEntry& entry, const Measurement& next,
               Kinship kinship) {
    const HistoryPoint& point = series.points.back();
    const Measurement& last = *point.measurement;
    if (point.entry == &entry || point.entry->series != entry.series ||
        last.inputs != next.inputs || last.is_paired() != next.is_paired() ||
        (!next.is_paired() && last.machine != next.machine)) {
        return false;
    }
    if (kinship == Kinship::Name) {
        const bool is_named = !entry.series.empty() && entry.measurements.size() == 1;
        return last.variant == next.variant && (is_named || last.model == next.model);
    }
    if (point.entry->commit == entry.commit) {
        return false;
    }
    return kinship == Kinship::Content
               ? last.candidate.identity() ==
                     (next.is_paired() ? next.baseline : next.candidate).identity()
               : last.variant == next.variant && share_operators(last, next);
}

// The series that the measurement goes on with. Where two could be meant, neither is.
Series* series_for(std::vector<Series>& all, const HistoryEntry& entry, const Measurement& next,
                   Kinship kinship) {
    const auto fits = [&](const Series& series) { return continues(series, entry, next, kinship); };
    const auto found = std::ranges::find_if(all, fits);
    const bool is_clear = found != all.end() &&
                          (kinship == Kinship::Name || std::none_of(found + 1, all.end(), fits));
    return is_clear ? &*found : nullptr;
}

int anchor_named(Series& series, const std::string& name, int commit) {
    if (place_in(series.anchors, name, &Anchor::name) < 0) {
        series.anchors.push_back({name, commit});
    }
    return place_in(series.anchors, name, &Anchor::name);
}

// The builds' hashes tell what the baseline is. False if they do not, which leaves it the parent.
bool link_by_identity(Series& series, HistoryPoint& point) {
    const Measurement& own = *point.measurement;
    const std::string baseline = own.baseline.identity();
    for (size_t i = series.points.size(); i-- > 0;) {
        const HistoryPoint& earlier = series.points[i];
        if (earlier.commit > point.base) {  // on another branch, or this commit once more
            continue;
        }
        if (earlier.measurement->candidate.identity() == baseline) {
            if (earlier.commit != point.base) {
                point.anchor = anchor_named(series, baseline, earlier.commit);
            }
            return true;
        }
        if (earlier.measurement->baseline.identity() == baseline) {
            point.anchor =
                earlier.anchor >= 0 ? earlier.anchor : anchor_named(series, baseline, earlier.base);
            return true;
        }
    }
    // Other keys on the same files are no earlier commit, but another way to run this one.
    if (own.baseline.content == own.candidate.content && own.baseline.keys != own.candidate.keys) {
        point.anchor = anchor_named(series, "keys " + own.baseline.keys, -1);
    }
    return point.anchor >= 0;
}

void add_point(Series& series, const HistoryEntry& entry, const Measurement& next) {
    if (series.commits.back() != entry.commit) {
        series.commits.push_back(entry.commit);
    }
    if (place_in(series.machines, next.machine) < 0) {
        series.machines.push_back(next.machine);
    }
    HistoryPoint point{&entry, &next, series.length(), series.length() - 1};
    point.machine = place_in(series.machines, next.machine);
    const auto earlier = [&](const std::string& commit) {
        const int place = place_in(series.commits, commit);
        return place < point.commit ? place : -1;
    };
    if (!next.is_paired()) {
        point.anchor = anchor_named(series, next.machine, -1);
    } else if (!entry.reference.empty()) {
        point.anchor = anchor_named(series, entry.reference, earlier(entry.reference));
    } else {
        const bool has_parent = earlier(entry.parent) > 0;
        point.base = has_parent ? earlier(entry.parent) : point.base;
        if (!link_by_identity(series, point) && !has_parent && point.commit > 1) {
            ++series.missing_links;
        }
    }
    series.points.push_back(point);
}

std::string series_title(const HistoryPoint& last) {
    const Measurement& measurement = *last.measurement;
    const std::string& own = last.entry->series;
    std::vector<std::string> parts{own.empty() ? measurement.model : own + ": " + measurement.model,
                                   measurement.inputs, measurement.variant,
                                   measurement.is_paired() ? "" : "on " + measurement.machine};
    std::erase(parts, "");
    return join(parts, ", ");
}

// The surest rule goes first for all of an entry's measurements, so that none takes another's
// series.
void add_entry(std::vector<Series>& all, const HistoryEntry& entry) {
    std::vector<const Measurement*> waiting;
    waiting.reserve(entry.measurements.size());
    for (const Measurement& next : entry.measurements) {
        waiting.push_back(&next);
    }
    for (const Kinship kinship : {Kinship::Name, Kinship::Content, Kinship::Operators}) {
        for (const Measurement*& next : waiting) {
            if (Series* series =
                    next == nullptr ? nullptr : series_for(all, entry, *next, kinship)) {
                add_point(*series, entry, *std::exchange(next, nullptr));
            }
        }
    }
    std::erase(waiting, nullptr);
    for (const Measurement* next : waiting) {
        all.push_back({.is_paired = next->is_paired(), .commits = {""}});
        add_point(all.back(), entry, *next);
    }
}

}  // namespace

std::vector<std::string> commits_in_order(std::span<const HistoryEntry> entries) {
    std::map<std::string, std::string> waiting;  // with their parents
    for (const HistoryEntry& entry : entries) {
        std::string& parent = waiting[entry.commit];
        parent = entry.parent.empty() ? parent : entry.parent;
    }
    waiting.erase("");
    std::vector<std::string> order;
    for (const HistoryEntry& entry : entries) {
        const auto done = std::ssize(order);
        for (auto next = waiting.extract(entry.commit); next;
             next = waiting.extract(next.mapped())) {
            order.push_back(next.key());
        }
        std::reverse(order.begin() + done, order.end());
    }
    return order;
}

std::vector<Series> series_of(std::span<const HistoryEntry> entries,
                              std::span<const std::string> commits) {
    std::multimap<std::string, const HistoryEntry*> by_commit;
    for (const HistoryEntry& entry : entries) {
        by_commit.emplace(entry.commit, &entry);
    }
    std::vector<Series> all;
    std::map<std::string, int> places;
    for (const std::string& commit : commits) {
        places.emplace(commit, places.size());
        for (auto [next, end] = by_commit.equal_range(commit); next != end; ++next) {
            add_entry(all, *next->second);
        }
    }
    for (Series& series : all) {
        series.title = series_title(series.points.back());
        series.unmeasured.assign(series.commits.size(), 0);
        for (size_t i = 2; i < series.commits.size(); ++i) {
            series.unmeasured[i] = places[series.commits[i]] - places[series.commits[i - 1]] - 1;
        }
    }
    return all;
}

}  // namespace opscope::profiler
