// The outer structure of a JSON trace: which kind it is, and where its records end.
#include <nlohmann/json.hpp>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "storage/traces/chrome_events.h"
#include "storage/traces/json_input.h"
#include "storage/traces/readers.h"

namespace opscope::storage {
namespace {

using nlohmann::json;

class JsonTrace {
public:
    explicit JsonTrace(ByteSource& source) : source_(&source), input_(source) {}

    std::deque<Trace> read() {
        const bool closed = input_.peek() == '[' ? read_records() : read_object();
        require(records_ > 0 || has_records_,
                "is not an Opscope profile or a trace (it seems to be {})", other_kind());
        const bool trailing = closed && input_.peek();
        std::deque<Trace> traces;
        if (trtexec_) {
            traces.push_back(trtexec_->finish());
        } else {
            traces = chrome_.finish();
        }
        for (Trace& trace : traces) {
            trace.versions = versions_;
            trace.scrubber.add_host(host_);
        }
        std::vector<std::string>& warnings = traces[0].warnings;
        if (malformed_ > 0) {
            warnings.push_back(
                fmt::format("records left out for not being valid JSON: {}", malformed_));
        }
        if (!closed) {
            warnings.push_back(fmt::format(
                "truncated, so whatever followed is lost; whole records: {}; records cut short: {}",
                records_, cut_record_ ? 1 : 0));
        } else if (source_->broken()) {
            warnings.emplace_back("its compression is truncated or damaged, so it may be wrong");
        } else if (trailing) {
            warnings.emplace_back("the text that follows its end was not read");
        }
        return traces;
    }

private:
    // These two return whether they came to their closing bracket.
    bool read_object() {
        input_.take('{');
        while (input_.peek() == '"') {
            const json key = json::parse(input_.skip_value(), nullptr, false);
            if (!key.is_string() || !input_.take(':')) {
                return false;
            }
            if (key == "traceEvents" && input_.peek() == '[') {
                has_records_ = true;
                if (!read_records()) {
                    return false;
                }
            } else {
                read_member(key, input_.skip_value());
            }
            input_.take(',');
        }
        return input_.take('}');
    }

    bool read_records() {
        input_.take('[');
        Fields record;
        while (!input_.take(']')) {
            if (input_.take(',')) {
                continue;
            }
            if (!input_.peek()) {
                return false;
            }
            if (!input_.read(record) && !pass_damage(record)) {
                return false;
            }
            if (records_ == 0 && !has_records_ && TrtexecReader::recognizes(record)) {
                trtexec_.emplace();
            }
            if (trtexec_) {
                trtexec_->add(record);
            } else if (records_ > 0 || has_records_ || record.has(Field::Phase)) {
                chrome_.add(record);
            } else {
                return false;
            }
            ++records_;
        }
        return true;
    }

    // Leaves the next sound record in `record`, if there is one.
    bool pass_damage(Fields& record) {
        if (records_ == 0 && !has_records_ && input_.peek() != '{') {
            return false;
        }
        cut_record_ = !input_.recover(record, trtexec_ ? Field::Name : Field::Phase);
        malformed_ += cut_record_ ? 0 : 1;
        return !cut_record_;
    }

    // Only these few members are kept. Others hold paths, host names and whole environments.
    void read_member(const std::string& key, const std::string& text) {
        if (keys_.size() < 100) {
            keys_.insert(key);
        }
        const json value = json::parse(text, nullptr, false);
        if (key == "host_name" && value.is_string()) {
            host_ = value;
        } else if ((key == "deviceProperties" || key == "computeProperties") && value.is_array()) {
            for (const json& device : value) {
                if (device.contains("name") && device["name"].is_string()) {
                    versions_.try_emplace("device", device["name"].get<std::string>());
                }
            }
        } else if (value.is_number() && (key.starts_with("cu") || key.starts_with("hip")) &&
                   key.ends_with("_version")) {
            versions_[key.substr(0, key.rfind('_'))] = value.dump();
        }
    }

    [[nodiscard]] std::string other_kind() const {
        if (keys_.contains("nodes") && keys_.contains("schema")) {
            return "a PyTorch execution trace, which is a graph and has no timeline; "
                   "torch.profiler's export_chrome_trace writes one that has";
        }
        constexpr auto kSigns = std::to_array<std::pair<const char*, const char*>>({
            {"arg_nodes", "an MXNet model, which `opscope record` measures"},
            {"Layers", "trtexec's list of layers, which has no times; use --exportProfile"},
            {"comparisons", "a report of `opscope compare`"},
            {"samples", "a sampling profile, which has no events"},
            {"profiles", "a speedscope profile"},
            {"nbformat", "a Jupyter notebook"},
        });
        for (const auto& [key, kind] : kSigns) {
            if (keys_.contains(key)) {
                return kind;
            }
        }
        return cut_record_ ? "JSON that is truncated before its first event"
                           : "JSON with no \"traceEvents\" and no list of events";
    }

    ByteSource* source_;
    JsonInput input_;
    ChromeReader chrome_;
    std::optional<TrtexecReader> trtexec_;
    std::set<std::string> keys_;
    Properties versions_;
    std::string host_;
    int64_t records_ = 0;
    int64_t malformed_ = 0;
    bool has_records_ = false;
    bool cut_record_ = false;
};

}  // namespace

std::deque<Trace> read_json_trace(ByteSource& source) {
    return JsonTrace(source).read();
}

}  // namespace opscope::storage
