// The records of Chrome's trace format: phases, processes and threads.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>

#include "storage/traces/json_fields.h"
#include "storage/traces/trace.h"
#include "storage/traces/xla.h"

namespace opscope::storage {

/// Exact for any decimal number of microseconds, with halves rounded away from zero.
std::optional<int64_t> microseconds_as_ns(std::string_view text);

class ChromeReader {
public:
    void add(const Fields& event);
    /// At least one, which may have no events.
    std::deque<Trace> finish();

private:
    struct Process {
        std::string name;
        std::string label;
        std::map<std::string, std::string, std::less<>> threads;
        std::map<std::string, bool, std::less<>> devices;  ///< by thread, in an export of ours
        size_t build = 0;
        bool has_xla_streams = false;
    };
    /// Where the events of one thread go. A track gets its names at the end, when all are known.
    struct Place {
        std::string pid;
        std::string tid;
        bool device = false;
        bool asynchronous = false;  ///< such events do not nest in those of their thread
        size_t build = 0;
        int track = 0;
        XlaTrack xla = XlaTrack::None;
    };
    struct Target {
        Trace trace;
        Spool edges;  ///< beginnings and ends, which only their order in time can pair
        bool exported = false;
        std::map<std::string, int> track_ids;
    };

    void add_metadata(const Fields& event);
    void add_event(const Fields& event, char phase);
    /// Nothing for a process that only repeats the events of others.
    std::optional<bool> lies_on_device(const Fields& event);
    const Place& place_of(const Fields& event, bool device, bool asynchronous);
    int label_of(const Fields& event, Target& target, const Place& place);
    int details_of(const Fields& event, Trace& trace, int label);
    [[nodiscard]] Track track_at(const Place& place);

    std::deque<Target> targets_ = std::deque<Target>(1);
    std::map<std::string, Process, std::less<>> processes_;
    std::unordered_map<std::string, Place> places_;
    bool has_single_streams_ = false;
    std::string key_;  ///< kept for its capacity
};

}  // namespace opscope::storage
