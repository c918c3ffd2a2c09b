#include "storage/traces/import.h"

#include <re2/re2.h>

#include <algorithm>
#include <utility>

#include "common/error.h"
#include "common/text.h"
#include "storage/database/schema.h"
#include "storage/file/writer.h"
#include "storage/traces/attribution.h"
#include "storage/traces/readers.h"

namespace opscope::storage {
namespace {

constexpr std::string_view kSqliteMark = "SQLite format 3";

bool starts_like_a_profile(std::string_view head) {
    constexpr size_t kApplicationIdAt = 68;
    static_assert(kApplicationId == 0x4F505343);
    return head.starts_with(kSqliteMark) && head.size() > kApplicationIdAt &&
           head.substr(kApplicationIdAt).starts_with("OPSC");
}

// Only for the message: a byte-order mark, or a bracket beside a zero byte.
bool is_wide_text(std::string_view head) {
    using namespace std::string_view_literals;
    return std::ranges::any_of(
        std::array{"\xFF\xFE"sv, "\xFE\xFF"sv, "{\0"sv, "[\0"sv, "\0{"sv, "\0["sv},
        [&](std::string_view start) { return head.starts_with(start); });
}

std::string other_kind(const fs::path& path, const ByteSource& source) {
    const std::string_view head = source.head();
    if (head.starts_with("NVIDIA Tegra Profiler Report")) {
        return "a report of Nsight Systems; convert it with `nsys export --type sqlite`";
    }
    if (head.starts_with('\x08')) {
        return "an ONNX model, which `opscope record` measures";
    }
    const bool binary = std::ranges::any_of(head.substr(0, 1024), [](unsigned char byte) {
        return byte < '\t' || (byte > '\r' && byte < 0x1B);
    });
    if (binary && head.starts_with('\n')) {
        return "Protocol Buffers, such as a Perfetto or an XPlane trace; convert it to JSON";
    }
    if (source.compressed()) {
        return source.broken() ? "a gzip archive that is truncated or damaged"
                               : "a gzip archive of something else";
    }
    std::string kind = apparent_kind(path);
    if (kind.empty()) {
        return binary ? "binary data" : "plain text that does not start with [ or {";
    }
    return kind;
}

Trace read_database(const fs::path& path, ByteSource& source, const ImportProgress& progress) {
    require(!starts_like_a_profile(source.head()), "is {} profile already, not a trace",
            source.compressed() ? "a gzipped" : "a");
    if (!source.compressed()) {
        return read_nsight(path, progress);
    }
    const TemporaryFolder folder;
    const fs::path unpacked = folder.path() / "trace.sqlite";
    std::ofstream file(unpacked, std::ios::binary);
    for (std::string_view block; file && !(block = source.next()).empty();) {
        file << block;
    }
    if (!file.flush()) {
        fail_in_temporary_folder("unpack " + path.string());
    }
    return read_nsight(unpacked, progress);
}

// Leaves the traces that have events. What was lost is told with the first.
std::deque<Trace> read_traces(const fs::path& path, const ImportProgress& progress) {
    open_for_reading(path);
    try {
        ByteSource source(path, progress);
        const std::string_view text = trim(source.head());
        std::deque<Trace> traces;
        if (source.head().starts_with(kSqliteMark)) {
            traces.push_back(read_database(path, source, progress));
        } else {
            require(!is_wide_text(source.head()),
                    "is UTF-16 or UTF-32 text, and a trace must be UTF-8; save it as UTF-8, or "
                    "use the file as its profiler wrote it");
            require(text.starts_with('[') || text.starts_with('{'),
                    "is not an Opscope profile or a trace (it seems to be {})",
                    other_kind(path, source));
            traces = read_json_trace(source);
        }
        std::vector<std::string> warnings;
        for (Trace& trace : traces) {
            trace.finish();
            std::ranges::move(std::exchange(trace.warnings, {}), std::back_inserter(warnings));
        }
        std::erase_if(traces, [](const Trace& trace) { return trace.events() == 0; });
        require(!traces.empty(), "is a trace, but holds no events{}{}",
                warnings.empty() ? "" : ": ", join(warnings, "; "));
        traces[0].warnings = warnings;
        return traces;
    } catch (const InputError& error) {
        reject("{}: {}", path.string(), error.what());
    }
}

// PyTorch's TensorBoard handler names a file after its host.
std::string file_name(const fs::path& path, const Scrubber& scrubber) {
    static const RE2 host(R"(^.+(_\d+\.\d+\.pt\.trace\.))");
    std::string name = path.filename().string();
    RE2::Replace(&name, host, R"(host\1)");
    return scrubber.free_text(name);
}

std::string build_name(std::string name, const std::vector<Build>& others) {
    static const RE2 endings(R"((.)(?:\.(?i:pt|trace|profile|json|sqlite|gz))+$)");
    RE2::Replace(&name, endings, R"(\1)");
    std::string unique = name;
    for (int copy = 2; std::ranges::count(others, unique, &Build::name) > 0; ++copy) {
        unique = fmt::format("{}-{}", name, copy);
    }
    return unique;
}

void write_trials(ProfileWriter& writer, const Case& model_case) {
    for (const Build& build : model_case.builds) {
        for (const Trial& trial : build.trials) {
            TrialRecord record{build.name, trial};
            for (int run = 0; run < std::ssize(trial.bursts[0].latency_ns); ++run) {
                record.events.try_emplace(run);  // the timeline has them
            }
            writer.add_trial(model_case.id, trial.number, std::nullopt, {record});
        }
    }
}

}  // namespace

bool is_profile(const fs::path& path) {
    std::string head(100, '\0');
    open_for_reading(path).read(head.data(), std::ssize(head));
    return starts_like_a_profile(head);
}

void import_traces(std::span<const fs::path> traces, const fs::path& output,
                   const ImportProgress& progress) {
    ProfileWriter writer(output, {.recording = {{"opscope", OPSCOPE_VERSION}}});
    Case model_case{.id = 1};
    std::vector<std::string> files;
    for (const fs::path& path : traces) {
        const auto stage = [&](double begin, double share) -> ImportProgress {
            return [&, begin, share, before = static_cast<double>(files.size())](double done) {
                if (progress) {
                    progress((before + begin + share * done) / static_cast<double>(traces.size()));
                }
            };
        };
        std::deque<Trace> found = read_traces(path, stage(0, 0.7));
        const std::string file = file_name(path, found[0].scrubber);
        for (Trace& trace : found) {
            const std::string name = build_name(
                trace.name.empty() ? file : trace.scrubber.name(trace.name), model_case.builds);
            writer.add_timeline(model_case.id, name, [&](TimelineWriter& timeline) {
                model_case.builds.push_back(attribute(trace, timeline, stage(0.7, 0.3)));
            });
            model_case.builds.back().name = name;
            model_case.builds.back().model_hash = fmt::format("{:016x}", trace.hash());
            for (const std::string& warning : trace.warnings) {
                writer.add_warning(fmt::format("{}: {}", file, warning));
            }
        }
        files.push_back(file);
    }
    model_case.model =
        files.size() > 2 ? fmt::format("{} traces", files.size()) : join(files, " and ");
    writer.at_once([&] {
        writer.add_case(model_case);
        write_trials(writer, model_case);
        writer.set_complete();
    });
}

}  // namespace opscope::storage
