#include "storage/traces/trace.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/error.h"

namespace opscope::storage {
namespace {

constexpr size_t kMostLabels = 500'000;
constexpr size_t kMostTracks = 100'000;

uint64_t mixed(uint64_t hash, uint64_t value) {
    return (std::rotl(hash, 23) ^ value) * 0x9E3779B97F4A7C15U;
}

uint16_t rank_of(const Label& label) {
    if (label.kind == EventKind::Range) {
        return label.role >= RangeRole::Step ? 0 : 1;
    }
    return label.kind == EventKind::Op ? 2 : 3;
}

void scrub(OperatorLabel& label, const Scrubber& scrubber) {
    for (std::string* text : {&label.op.name, &label.op.type, &label.op.implementation}) {
        *text = scrubber.name(*text);
    }
    for (SourceNode& node : label.nodes) {
        node.name = scrubber.name(node.name);
        node.type = scrubber.name(node.type);
        for (std::string& tensor : node.tensors) {
            tensor = scrubber.name(tensor);
        }
    }
}

}  // namespace

std::string without_numbers(std::string_view text) {
    std::string family;
    for (const char letter : text) {
        if (letter < '0' || letter > '9') {
            family += letter;
        } else if (!family.ends_with('#')) {
            family += '#';
        }
    }
    return family;
}

int Trace::add_label(const std::string& key, Label label) {
    require(labels_.size() < kMostLabels, "has more than {} different names; trace a shorter time",
            kMostLabels);
    labels_.push_back(std::move(label));
    counts_.push_back(0);
    hash_ = mixed(hash_, std::hash<std::string>()(key));
    return label_ids_[key] = static_cast<int>(labels_.size()) - 1;
}

int Trace::add_track(Track track, uint64_t process) {
    require(tracks_.size() < kMostTracks,
            "has more than {} threads and streams; trace a shorter time", kMostTracks);
    tracks_.push_back(std::move(track));
    processes_.push_back(process);
    return static_cast<int>(tracks_.size()) - 1;
}

void Trace::add(RawEvent event) {
    const bool valid = event.start_ns >= -kLatestNs && event.start_ns <= 2 * kLatestNs &&
                       event.duration_ns >= 0 && event.duration_ns <= kLatestNs;
    const bool work = is_device_work(labels_[event.label].kind);
    // CUPTI writes 0 for a time that it could not take. In an export, 0 is the first moment.
    const bool at_zero = work && event.start_ns == 0 && format != "opscope";
    if ((work && !valid) || (at_zero && event.duration_ns == 0)) {
        untimed_.emplace(event.link, event.label);
    } else if (at_zero) {
        at_zero_.push_back(event);
    } else if (valid) {
        keep(event);
    } else {
        count_loss("events left out for a negative length or a time out of range");
    }
}

void Trace::keep(RawEvent event) {
    const Label& label = labels_[event.label];
    event.rank = rank_of(label);
    kinds_ |= 1U << static_cast<int>(label.kind);
    ++counts_[event.label];
    hash_ = mixed(mixed(mixed(hash_, event.label), event.start_ns), event.duration_ns);
    extent_ = {std::min(extent_.begin_ns, event.start_ns),
               std::max(extent_.end_ns, event.start_ns + event.duration_ns)};
    spool_.add(event);
}

void Trace::finish() {
    constexpr int64_t kMinuteNs = 60'000'000'000;
    const bool starts_late = events() > 0 && extent_.begin_ns > kMinuteNs;
    for (const RawEvent& event : std::exchange(at_zero_, {})) {
        if (starts_late) {
            untimed_.emplace(event.link, event.label);
        } else {
            keep(event);
        }
    }
    require(events() == 0 || extent_.end_ns - extent_.begin_ns <= kLatestNs,
            "its events lie more than 70 years apart; they must share one clock");
    label_ids_ = {};
    details_ids_ = {};
    for (Label& label : labels_) {
        label.text = label.kind == EventKind::Range ? scrubber.free_text(label.text)
                                                    : scrubber.name(label.text);
        if (label.op) {
            scrub(*label.op, scrubber);
        }
        if (label.op && label.kind == EventKind::Range) {
            label.op->op.name = scrubber.free_text(label.op->op.name);
        }
    }
    for (Track& track : tracks_) {
        track = {scrubber.free_text(track.process), scrubber.free_text(track.thread), track.device};
    }
    for (Properties& details : details_) {
        for (auto& [key, value] : details) {
            value = scrubber.name(value);
        }
    }
    for (const auto& [what, count] : losses_) {
        warnings.push_back(fmt::format("{}: {}", what, count));
    }
    if (crowded()) {
        warnings.push_back(fmt::format(
            "it has over {} different names, so later ones lost their numbers and shapes",
            kRoomyLabels));
    }
}

void Trace::replay(const std::function<void(const RawEvent&)>& visit) {
    spool_.replay([&](RawEvent event) {
        event.start_ns -= extent_.begin_ns;
        visit(event);
    });
}

}  // namespace opscope::storage
