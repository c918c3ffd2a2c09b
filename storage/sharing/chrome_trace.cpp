#include <fmt/compile.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "storage/file/reader.h"
#include "storage/profile_json.h"
#include "storage/sharing/sharing.h"
#include "storage/traces/dialects.h"

namespace opscope::storage {
namespace {

using nlohmann::json;

class TraceFile {
public:
    TraceFile(fs::path path, bool gzip)
        : path_(std::move(path)), file_(gzopen(path_.c_str(), gzip ? "wbe3" : "wbeT"), gzclose) {
        check(file_ != nullptr);
    }

    /// The text, with room made for one more record at its end.
    std::string& record() {
        if (text_.size() >= size_t{1} << 20) {
            flush();
        }
        return text_ += std::exchange(separator_, ",\n");
    }

    void close() {
        text_ += "\n]}\n";
        flush();
        check(gzclose(file_.release()) == Z_OK);
    }

private:
    void flush() {
        check(gzfwrite(text_.data(), 1, text_.size(), file_.get()) == text_.size());
        text_.clear();
    }
    void check(bool done) const {
        if (!done) {
            throw std::runtime_error(
                fmt::format("{}: cannot be written: {}", path_.string(), system_error_text()));
        }
    }

    fs::path path_;
    std::unique_ptr<gzFile_s, int (*)(gzFile)> file_;
    std::string text_ = R"({"displayTimeUnit":"ns","traceEvents":[)";
    const char* separator_ = "\n";
};

// Perfetto drops an event that overlaps another of its thread without lying inside it. Such an
// event goes to a further thread of the same name.
class Threads {
public:
    Threads(TraceFile& file, int& last_id, Track track, int pid)
        : file_(&file), last_id_(&last_id), track_(std::move(track)), pid_(pid) {}

    /// Starts a record, and leaves it open after its times.
    std::string& begin(std::string_view head, int64_t start_ns, int64_t duration_ns) {
        const int tid = thread_for(start_ns, start_ns + duration_ns);
        std::string& text = file_->record();
        fmt::format_to(std::back_inserter(text),
                       FMT_COMPILE(R"({},"pid":{},"tid":{},"ts":{}.{:03},"dur":{}.{:03})"), head,
                       pid_, tid, start_ns / 1000, start_ns % 1000, duration_ns / 1000,
                       duration_ns % 1000);
        return text;
    }

private:
    int thread_for(int64_t start_ns, int64_t end_ns) {
        for (auto& [tid, ends] : threads_) {
            while (!ends.empty() && ends.back() <= start_ns) {
                ends.pop_back();
            }
            if (ends.empty() || end_ns <= ends.back()) {
                ends.push_back(end_ns);
                return tid;
            }
        }
        threads_.emplace_back(++*last_id_, std::vector{end_ns});
        file_->record() +=
            json_text({{"ph", "M"},
                       {"name", "thread_name"},
                       {"pid", pid_},
                       {"tid", *last_id_},
                       {"args", {{"name", track_.thread}, {"opscope_device", track_.device}}}});
        return *last_id_;
    }

    TraceFile* file_;
    int* last_id_;
    Track track_;
    int pid_;
    std::vector<std::pair<int, std::vector<int64_t>>> threads_;  // with the ends of open events
};

std::string head_of(std::string_view category, const std::string& name) {
    return fmt::format(R"({{"ph":"X","cat":"{}","name":{})", category, json_text(name));
}

class BuildExport {
public:
    BuildExport(TraceFile& file, int& last_id, std::string title)
        : file_(&file), last_id_(&last_id), title_(std::move(title)) {}

    void write(const Timeline& timeline, const Build& build, Anonymizer* anonymizer) {
        write_runs(timeline, build);
        std::vector<Threads> threads;
        for (const Track& track : timeline.tracks()) {
            threads.push_back(threads_of(anonymizer != nullptr ? (*anonymizer)(track) : track));
        }
        std::vector<Texts> texts;
        for (const EventName& name : timeline.names()) {
            texts.push_back(texts_of(anonymizer != nullptr ? (*anonymizer)(name) : name, build));
        }
        timeline.scan({}, {}, [&](const TimelineEvent& event) {
            const int track = timeline.lane(event.id.lane).track;
            const Texts& named = texts[event.name];
            std::string& text = threads[track].begin(
                timeline.tracks()[track].device ? named.on_device : named.on_host, event.start_ns,
                event.duration_ns);
            const bool launches = timeline.names()[event.name].kind == EventKind::Api;
            std::string args = named.args + details_of(timeline, event, anonymizer);
            if (!event.launcher) {
                fmt::format_to(std::back_inserter(args), FMT_COMPILE(R"(,"opscope_run":{})"),
                               event.run);
            }
            if (launches || event.launcher) {
                const EventId id = event.launcher.value_or(event.id);
                const int64_t link = id.position * std::ssize(timeline.lanes()) + id.lane + 1;
                fmt::format_to(std::back_inserter(text),
                               R"(,"bind_id":"{:#x}{:012x}","flow_{}":true)", pids_.begin()->second,
                               link, launches ? "out" : "in");
                fmt::format_to(std::back_inserter(args), R"(,"correlation":{})", link);
            }
            text.append(R"(,"args":{)").append(args, args.empty() ? 0 : 1).append("}}");
            return true;
        });
    }

private:
    struct Texts {
        std::string on_host;
        std::string on_device;
        std::string args;  // each after a comma
    };

    static Texts texts_of(const EventName& name, const Build& build) {
        Texts texts{head_of(exported_category(name.kind, false), name.text),
                    head_of(exported_category(name.kind, true), name.text)};
        if (name.op >= 0 && name.kind != EventKind::Api) {
            const Operator& op = build.operators.at(name.op);
            texts.args = R"(,"operator_type":)" + json_text(op.type);
            if (op.name != name.text) {
                texts.args += R"(,"operator":)" + json_text(op.name);
            }
            if (op.implementation == kCpuProvider) {
                texts.args += R"(,"provider":)" + json_text(op.implementation);
            }
        }
        return texts;
    }

    const std::string& details_of(const Timeline& timeline, const TimelineEvent& event,
                                  Anonymizer* anonymizer) {
        const auto [entry, fresh] = details_.try_emplace(event.details);
        if (fresh && event.details >= 0) {
            const Properties details = timeline.details(event);
            entry->second = R"(,"details":)" +
                            json_text(anonymizer != nullptr ? (*anonymizer)(details) : details);
        }
        return entry->second;
    }

    Threads threads_of(const Track& track) {
        const auto [entry, fresh] = pids_.try_emplace(track.process);
        if (fresh) {
            entry->second = ++*last_id_;
            file_->record() += json_text(
                {{"ph", "M"},
                 {"name", "process_name"},
                 {"pid", entry->second},
                 {"tid", 0},
                 {"args",
                  {{"name", track.process.empty() ? title_ : title_ + ": " + track.process},
                   {"opscope_build", title_},
                   {"opscope_process", track.process}}}});
        }
        return {*file_, *last_id_, track, entry->second};
    }

    void write_runs(const Timeline& timeline, const Build& build) {
        std::map<std::pair<int, int>, int64_t> latencies;
        for (const SampledRun& run : build.sampled_runs) {
            latencies[{run.trial, run.run}] = run.latency_ns;
        }
        Threads threads = threads_of({.thread = "runs"});
        for (const auto& [trial, run, window] : timeline.runs()) {
            threads.begin(head_of(kRunCategory, "run"), window.begin_ns,
                          std::min(length_of(window), kLatestNs)) +=
                fmt::format(R"(,"args":{{"trial":{},"run":{},"latency_ns":{}}}}})", trial, run,
                            latencies[{trial, run}]);
        }
    }

    TraceFile* file_;
    int* last_id_;  // of processes and threads alike
    std::string title_;
    std::map<std::string, int> pids_;
    std::unordered_map<int, std::string> details_;
};

}  // namespace

void write_chrome_trace(const fs::path& profile, const fs::path& output, bool gzip,
                        Anonymizer* anonymizer) {
    const Profile original = read_profile(profile);
    const Profile shown = anonymizer != nullptr ? (*anonymizer)(original) : original;
    TraceFile file(output, gzip);
    int last_id = 0;
    for (size_t c = 0; c < shown.cases.size(); ++c) {
        const Case& model_case = shown.cases[c];
        for (size_t b = 0; b < model_case.builds.size(); ++b) {
            const Build& build = model_case.builds[b];
            const std::string title = shown.cases.size() == 1
                                          ? build.name
                                          : fmt::format("{} of case {}", build.name, model_case.id);
            BuildExport(file, last_id, title)
                .write(Timeline(profile, model_case.id, original.cases[c].builds[b].name), build,
                       anonymizer);
        }
    }
    file.close();
}

}  // namespace opscope::storage
