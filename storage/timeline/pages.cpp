#include "storage/timeline/pages.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>

#include "storage/database/database.h"

namespace opscope::storage {
namespace {

using Entry = std::array<int64_t, 10>;
constexpr int64_t kAbsent = -1;

template <typename Item, typename Fields>
std::string pack_entries(std::span<const Item> items, const Fields& fields_of) {
    constexpr size_t kWidestNumber = 21;
    std::string text;
    std::array<char, Entry().size() * kWidestNumber + 2> buffer{};
    for (const Item& item : items) {
        const auto fields = fields_of(item);
        size_t used = fields.size();
        while (fields[used - 1] == kAbsent) {
            --used;
        }
        char* out = buffer.data();
        *out++ = text.empty() ? '[' : ',';
        for (size_t i = 0; i < used; ++i) {
            *out++ = i == 0 ? '[' : ',';
            out = std::to_chars(out, out + kWidestNumber - 1, fields[i]).ptr;
        }
        text.append(buffer.data(), out).push_back(']');
    }
    return text + ']';
}

template <typename Visit>
void unpack_entries(std::string_view text, size_t least, const Visit& visit) {
    constexpr const char* kMalformed = "a page of events is malformed";
    expect(text.starts_with('[') && text.ends_with("]]"), kMalformed);
    const char* last = &text.back();
    for (const char* at = text.data(); at != last; ++at) {
        Entry entry;
        entry.fill(kAbsent);
        expect(*++at == '[', kMalformed);
        size_t used = 0;
        do {
            expect(used < entry.size(), kMalformed);
            const auto [end, error] = std::from_chars(at + 1, last, entry[used]);
            const int64_t lowest = used < least ? 0 : kAbsent;
            expect(error == std::errc{} && entry[used] >= lowest && entry[used] <= 2 * kLatestNs,
                   kMalformed);
            at = end;
            ++used;
        } while (*at == ',');
        expect(at != last && used >= least, kMalformed);
        visit(entry);
    }
}

int64_t later_by(int64_t origin_ns, int64_t offset_ns) {
    expect(origin_ns >= 0 && origin_ns <= kLatestNs && offset_ns <= kLatestNs - origin_ns,
           "an event's time is out of range");
    return origin_ns + offset_ns;
}

int small(int64_t id) {
    expect(id <= std::numeric_limits<int>::max(), "an id is out of range");
    return static_cast<int>(id);
}

}  // namespace

void absorb(Slice& slice, const Slice& later) {
    const Window extent{slice.extent.begin_ns, std::max(slice.extent.end_ns, later.extent.end_ns)};
    const int64_t events = slice.events + later.events;
    if (later.duration_ns > slice.duration_ns) {
        slice = later;
    }
    slice.extent = extent;
    slice.events = events;
}

// Grouping by time, not by count, keeps a pause between two bursts out of every group. A query then
// never has to walk down to the events to find where the pause begins.
std::vector<Group> coarsen(std::span<const Group> page, int64_t first) {
    // How many low bits of two neighbours' starts must be dropped to make them equal.
    const auto step = [&](size_t i) {
        return 64 - std::countl_zero(static_cast<uint64_t>(page[i].slice.extent.begin_ns ^
                                                           page[i - 1].slice.extent.begin_ns));
    };
    std::array<int, 64> steps{};
    for (size_t i = 1; i < page.size(); ++i) {
        ++steps[step(i)];
    }
    int bits = 0;
    for (int64_t groups = std::ssize(page) - steps[0]; groups > kPageEntries / 4;) {
        groups -= steps[++bits];
    }
    std::vector<Group> groups;
    for (size_t i = 0; i < page.size(); ++i) {
        if (i == 0 || step(i) > bits) {
            groups.push_back({page[i].slice, 0, first + static_cast<int64_t>(i), 0});
        } else {
            absorb(groups.back().slice, page[i].slice);
        }
        groups.back().last_start_ns = page[i].last_start_ns;
        ++groups.back().children;
    }
    return groups;
}

std::string pack(std::span<const TimelineEvent> events) {
    return pack_entries(events, [&](const TimelineEvent& event) {
        const EventId launcher = event.launcher.value_or(EventId{kAbsent, kAbsent});
        return std::to_array<int64_t>({event.start_ns - events[0].start_ns, event.duration_ns,
                                       event.name, event.run, event.details, launcher.lane,
                                       launcher.position});
    });
}

std::string pack(std::span<const Group> groups) {
    return pack_entries(groups, [&](const Group& group) {
        const Slice& slice = group.slice;
        const int64_t begin = slice.extent.begin_ns;
        return Entry{begin - groups[0].slice.extent.begin_ns,
                     slice.extent.end_ns - begin,
                     group.last_start_ns - begin,
                     slice.start_ns - begin,
                     slice.duration_ns,
                     slice.name,
                     slice.id.position,
                     slice.events,
                     group.first_child,
                     group.children};
    });
}

std::vector<TimelineEvent> unpack_events(std::string_view text, int64_t origin_ns, EventId first) {
    std::vector<TimelineEvent> events;
    events.reserve(kPageEntries);
    unpack_entries(text, 3, [&](const Entry& entry) {
        events.push_back({{first.lane, first.position++},
                          later_by(origin_ns, entry[0]),
                          later_by(0, entry[1]),
                          small(entry[2]),
                          small(entry[3]),
                          small(entry[4])});
        if (entry[5] != kAbsent) {
            events.back().launcher = {small(entry[5]), entry[6]};
        }
    });
    return events;
}

std::vector<Group> unpack_groups(std::string_view text, int64_t origin_ns, int lane) {
    std::vector<Group> groups;
    groups.reserve(kPageEntries);
    unpack_entries(text, Entry().size(), [&](const Entry& entry) {
        const int64_t begin = later_by(origin_ns, entry[0]);
        const Slice slice{
            {lane, entry[6]}, later_by(begin, entry[3]), later_by(0, entry[4]), small(entry[5]),
            entry[7],         {begin, begin + entry[1]}};
        groups.push_back({slice, later_by(begin, entry[2]), entry[8], entry[9]});
    });
    return groups;
}

}  // namespace opscope::storage
