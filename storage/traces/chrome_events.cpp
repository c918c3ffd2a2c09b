#include "storage/traces/chrome_events.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/text.h"
#include "storage/traces/dialects.h"

namespace opscope::storage {
namespace {

// In the spool of edges, an end is told from a beginning by details that no event has.
constexpr int kEndEdge = -2;
constexpr size_t kMostOpenEvents = 1'000'000;
constexpr size_t kMostProcesses = 100'000;

bool holds(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

uint64_t hash_of(std::string_view text) {
    return std::hash<std::string_view>()(text) | 1U;
}

// A number stays itself, so that launches that follow each other lie together in a hash table.
uint64_t link_of(const Fields& event) {
    std::string_view correlation;
    for (const Field field : {Field::XlaCorrelation, Field::CorrelationId, Field::Correlation}) {
        correlation = event.has(field) ? event[field] : correlation;
    }
    if (correlation.empty()) {
        return 0;
    }
    uint64_t number = 0;
    const char* last = &correlation.back() + 1;
    const auto [end, error] = std::from_chars(&correlation.front(), last, number);
    return error == std::errc{} && end == last ? number : hash_of(correlation);
}

// The profiler's notes on itself, samples of memory, and MXNet's second copy of each operator.
bool is_no_work(const Fields& event, bool asynchronous) {
    const std::string_view name = event[Field::Name];
    const std::string_view category = event[Field::Category];
    return name == "[memory]" || name == "Record Window End" || event[Field::Process] == "Traces" ||
           (category == "Trace" && event[Field::Process] == "Spans") ||
           (asynchronous && category == "operator");
}

// An end closes the latest open event of its name, or the latest of all if it has no name.
void pair_edges(Spool& edges, Trace& trace) {
    std::map<std::pair<uint64_t, int>, std::vector<RawEvent>> open;
    size_t count = 0;
    int64_t last_ns = trace.extent().end_ns;
    const auto close = [&](RawEvent event, int64_t end_ns) {
        event.duration_ns = end_ns - event.start_ns;
        event.link = 0;
        trace.add(event);
    };
    edges.replay([&](const RawEvent& edge) {
        last_ns = std::max(last_ns, edge.start_ns);
        const std::pair key{edge.link, edge.link == 0 ? edge.track : 0};
        std::vector<RawEvent>& stack = open[key];
        if (edge.details != kEndEdge) {
            require(++count <= kMostOpenEvents, "has more than {} events that begin and do not end",
                    kMostOpenEvents);
            stack.push_back(edge);
            return;
        }
        const std::string& name = trace.labels()[edge.label].text;
        const auto deepest = stack.rbegin() + std::min<ptrdiff_t>(std::ssize(stack), 256);
        const auto begun = std::find_if(stack.rbegin(), deepest, [&](const RawEvent& event) {
            return name.empty() || trace.labels()[event.label].text == name;
        });
        if (begun == deepest) {
            trace.count_loss("ends left out for having no beginning");
        } else {
            close(*begun, edge.start_ns);
            stack.erase(std::next(begun).base());
            --count;
        }
        if (stack.empty()) {
            open.erase(key);
        }
    });
    for (const auto& [key, stack] : open) {
        for (const RawEvent& event : stack) {
            trace.count_loss("events that never end, taken to last until the trace does");
            close(event, last_ns);
        }
    }
}

int64_t duration_of(const Fields& event, Trace& trace, int label) {
    if (const std::optional<int64_t> duration = microseconds_as_ns(event[Field::Duration])) {
        return *duration;
    }
    if (is_device_work(trace.labels()[label].kind)) {
        return -1;  // which makes it untimed
    }
    trace.count_loss("events with no valid \"dur\", taken as instants");
    return 0;
}

// An export says which run an event is in, and a run's latency, since neither follows from times.
void read_run(const Fields& event, RawEvent& raw) {
    if (event[Field::Category] == kRunCategory) {
        raw.link = parse_integer(event[Field::Latency]).value_or(raw.duration_ns);
    } else if (const std::optional<int64_t> run = parse_integer(event[Field::Run])) {
        raw.run = static_cast<int32_t>(std::clamp<int64_t>(*run, -1, INT32_MAX));
    }
}

Properties exported_details(std::string_view text) {
    Properties details;
    const nlohmann::json object = nlohmann::json::parse(text, nullptr, false);
    for (const auto& [key, value] : object.items()) {
        if (value.is_string()) {
            details[key] = value;
        }
    }
    return details;
}

}  // namespace

std::optional<int64_t> microseconds_as_ns(std::string_view text) {
    constexpr int64_t kMost = 2 * kLatestNs / 1000;
    if (text.empty()) {
        return std::nullopt;
    }
    const char* first = &text.front();
    const char* last = first + text.size();
    int64_t whole = 0;
    const auto [point, error] = std::from_chars(first, last, whole);
    const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
    if (error == std::errc{} && whole > -kMost && whole < kMost &&
        (point == last || (*point == '.' && std::all_of(point + 1, last, is_digit)))) {
        int64_t tenths = 0;  // of a nanosecond
        for (int i = 1; i <= 4; ++i) {
            tenths = tenths * 10 + (i < last - point ? point[i] - '0' : 0);
        }
        return whole * 1000 + (text[0] == '-' ? -1 : 1) * ((tenths + 5) / 10);
    }
    long double value = 0;  // with an exponent; 64 bits of mantissa hold any time
    const auto [end, failure] = std::from_chars(first, last, value);
    if (failure == std::errc{} && end == last && std::abs(value) < kMost) {
        return std::llround(value * 1000);
    }
    return std::nullopt;
}

void ChromeReader::add(const Fields& event) {
    const std::string_view phase = event[Field::Phase];
    if (event.empty()) {
        return;  // XLA ends its list with one
    }
    if (phase.size() != 1) {
        targets_[0].trace.count_loss("records left out for having no valid \"ph\"");
    } else if (phase == "M") {
        add_metadata(event);
    } else if (holds("XBEiIRnbeSF", phase)) {  // counters, flows and samples are not events
        add_event(event, phase[0]);
    }
}

void ChromeReader::add_metadata(const Fields& event) {
    const std::string_view what = event[Field::Name];
    const std::string name(trim(event[Field::ArgName]));
    Process& process = processes_[std::string(event[Field::Process])];
    require(processes_.size() <= kMostProcesses && process.threads.size() <= kMostProcesses,
            "names more than {} processes or threads; trace a shorter time", kMostProcesses);
    if (what == "process_labels") {
        process.label = event[Field::Labels];
    } else if (what == "thread_name") {
        process.threads[std::string(event[Field::Thread])] = name;
        process.has_xla_streams |= is_xla_stream(name);
        if (event.has(Field::OwnDevice)) {
            process.devices[std::string(event[Field::Thread])] = event[Field::OwnDevice] == "true";
        }
    } else if (what == "process_name" && event.has(Field::Build)) {
        process.name = event[Field::OwnProcess];
        const auto found = std::ranges::find_if(targets_, [&](const Target& target) {
            return target.exported && target.trace.name == event[Field::Build];
        });
        process.build = found - targets_.begin();
        if (found == targets_.end()) {
            Target& target = targets_.emplace_back();
            target.exported = true;
            target.trace.name = event[Field::Build];
            target.trace.format = "opscope";
        }
    } else if (what == "process_name") {
        process.name = name;
        has_single_streams_ |= holds(name, "/stream:") && !holds(name, "/stream:all");
    }
}

// TensorFlow shows each stream as a process, and then all of them again.
std::optional<bool> ChromeReader::lies_on_device(const Fields& event) {
    if (event[Field::Category] != "Op") {
        return is_device_category(event[Field::Category]);
    }
    const auto process = processes_.find(event[Field::Process]);
    const std::string name = process == processes_.end() ? "" : process->second.name;
    const bool summary = holds(name, "/stream:all") || holds(name, "/memcpy");
    if (summary && has_single_streams_) {
        return std::nullopt;
    }
    return holds(name, "/stream:");
}

const ChromeReader::Place& ChromeReader::place_of(const Fields& event, bool device,
                                                  bool asynchronous) {
    key_.assign(event[Field::Process])
        .append(1, device ? '\1' : '\0')
        .append(event[Field::Thread])
        .append(asynchronous ? 1 : 0, '\0');
    if (const auto found = places_.find(key_); found != places_.end()) {
        return found->second;
    }
    Place place{std::string(event[Field::Process]), std::string(event[Field::Thread]), device,
                asynchronous};
    Process& process = processes_[place.pid];
    place.build = process.build;
    Target& target = targets_[place.build];
    if (!target.exported) {
        place.xla = xla_track(process.name, process.threads[place.tid], process.has_xla_streams);
        place.device |= place.xla == XlaTrack::Work || place.xla == XlaTrack::Summary;
    }
    // An export splits a track whose events overlap, and gives all the parts its name.
    const std::string title =
        target.exported ? track_at(place).title() + (device ? "+" : "") : key_;
    const auto [entry, fresh] = target.track_ids.try_emplace(title);
    if (fresh) {
        entry->second =
            target.trace.add_track({}, place.device ? Trace::kUnknownProcess : hash_of(place.pid));
    }
    place.track = entry->second;
    return places_[key_] = place;
}

Track ChromeReader::track_at(const Place& place) {
    Process& process = processes_[place.pid];
    Track track{process.name, process.threads[place.tid], place.device};
    if (targets_[place.build].exported) {
        track.device = process.devices[place.tid];
        return track;
    }
    const bool numbered = parse_number(place.pid).has_value();
    if (place.device && process.label.starts_with("GPU")) {
        track.process = process.label;
    } else if (process.name.empty()) {
        track.process = numbered ? (place.device ? "GPU " : "process ") + place.pid : place.pid;
    } else if (process.name.starts_with("gpu/")) {
        track.device = true;
    } else if (!holds(process.name, "/")) {
        track.process += " " + place.pid;
    }
    if (track.thread.empty() || (place.device && track.thread.starts_with("thread"))) {
        const char* word = place.device ? "stream " : "thread ";
        track.thread = parse_number(place.tid) || place.tid.empty() ? word + place.tid : place.tid;
    }
    track.thread += place.asynchronous ? ", asynchronous" : "";
    return track;
}

int ChromeReader::label_of(const Fields& event, Target& target, const Place& place) {
    const bool device = place.device;
    const std::string_view category = event[Field::Category];
    const std::string_view name =
        category == "nvtx" ? annotation_name(event[Field::Name]) : event[Field::Name];
    key_.assign(category).append(1, device ? '\1' : '\0').append(name);
    for (const Field field : kLabelFields) {
        if (event.has(field)) {
            key_.append(1, static_cast<char>(field)).append(event[field]);
        }
    }
    if (category == "Op") {
        key_.append(1, '\0').append(event[Field::ArgName]);
    }
    const bool xla = place.xla != XlaTrack::None && category.empty();
    if (xla) {
        key_.append({'\0', static_cast<char>(place.xla), event.has(Field::StepNumber) ? 's' : '-',
                     event.has(Field::XlaCorrelation) ? 'c' : '-'});
    }
    return target.trace.label(key_, [&] {
        if (target.trace.format.empty()) {
            target.trace.format = xla ? "xla" : producer_of(category);
            target.trace.starts_cold = target.trace.format == "onnxruntime";
        }
        if (xla) {
            return xla_label(event, place.xla);
        }
        Label label = target.exported ? exported_label(event) : chrome_label(event);
        if (device && label.kind == EventKind::Op) {
            label.kind = name.starts_with("MEMCPY") ? EventKind::Memcpy : EventKind::Kernel;
        }
        return label;
    });
}

int ChromeReader::details_of(const Fields& event, Trace& trace, int label) {
    if (event.has(Field::Details) && trace.format == "opscope") {
        return trace.details(key_.assign(event[Field::Details]),
                             [&] { return exported_details(event[Field::Details]); });
    }
    if (!event.has_from(Field::Grid) || !is_device_work(trace.labels()[label].kind)) {
        return -1;
    }
    constexpr auto kFirst = static_cast<size_t>(Field::Grid);
    key_.clear();
    for (size_t i = kFirst; i < kFieldNames.size(); ++i) {
        key_.append(event[static_cast<Field>(i)]).append(1, '\0');
    }
    return trace.details(key_, [&] {
        Properties details;
        for (size_t i = kFirst; i < kFieldNames.size(); ++i) {
            std::string value(event[static_cast<Field>(i)]);
            std::erase_if(value, [](char letter) { return holds(" \t\r\n[]", {&letter, 1}); });
            std::ranges::replace(value, ',', 'x');
            if (!value.empty()) {
                details[std::string(kFieldNames[i])] = value;
            }
        }
        return details;
    });
}

void ChromeReader::add_event(const Fields& event, char phase) {
    const bool asynchronous = holds("beSF", {&phase, 1});
    const std::optional<bool> device = lies_on_device(event);
    if (!device) {
        return;
    }
    const Place& place = place_of(event, *device, asynchronous);
    Target& target = targets_[place.build];
    Trace& trace = target.trace;
    if (!target.exported && is_no_work(event, asynchronous)) {
        return;
    }
    if (is_python_frame(event) ||
        (place.xla == XlaTrack::Host && event[Field::Name].starts_with('$'))) {
        trace.python_frames += holds("EeF", {&phase, 1}) ? 0 : 1;
        return;
    }
    const std::optional<int64_t> start = microseconds_as_ns(event[Field::Start]);
    if (!start) {
        trace.count_loss("events left out for having no valid \"ts\"");
        return;
    }
    RawEvent raw{
        .start_ns = *start, .track = place.track, .device = static_cast<uint16_t>(place.device)};
    if (trace.crowded()) {
        const std::string family = without_numbers(event[Field::Name]);
        Fields plain;
        plain.set(Field::Category, event[Field::Category]);
        plain.set(Field::Name, family);
        raw.label = label_of(plain, target, place);
    } else {
        raw.label = label_of(event, target, place);
    }
    raw.details = details_of(event, trace, raw.label);
    if (asynchronous || phase == 'B' || phase == 'E') {
        if (asynchronous) {  // it may end in another process, unless its id says otherwise
            raw.link = hash_of(fmt::format(
                "{}\n{}\n{}\n{}", holds(event[Field::ScopedId], "local") ? place.pid : "",
                event[Field::Category], event[Field::Id], event[Field::ScopedId]));
        }
        raw.details = holds("EeF", {&phase, 1}) ? kEndEdge : raw.details;
        target.edges.add(raw);
        return;
    }
    if (phase == 'X') {
        raw.duration_ns = duration_of(event, trace, raw.label);
    }
    raw.link = link_of(event);
    if (target.exported) {
        read_run(event, raw);
    }
    trace.add(raw);
}

std::deque<Trace> ChromeReader::finish() {
    for (const auto& [key, place] : places_) {
        targets_[place.build].trace.tracks()[place.track] = track_at(place);
    }
    std::deque<Trace> traces;
    for (Target& target : targets_) {
        pair_edges(target.edges, target.trace);
        if (target.trace.format.empty()) {
            target.trace.format = "chrome";
        }
        traces.push_back(std::move(target.trace));
    }
    return traces;
}

}  // namespace opscope::storage
