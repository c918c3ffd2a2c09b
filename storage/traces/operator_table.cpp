#include "storage/traces/operator_table.h"

#include <algorithm>
#include <span>

#include "common/text.h"

namespace opscope::storage {
namespace {

constexpr int kSamplesInTrial = 9;
// Beyond this many, new scopes and shapes no longer make new operators.
constexpr size_t kRoomyCount = 20'000;

std::string shapes_text(const std::vector<TensorInfo>& inputs) {
    std::vector<std::string> shapes;
    for (const TensorInfo& input : std::span(inputs).first(std::min<size_t>(inputs.size(), 3))) {
        shapes.push_back(shape_text(input.shape));
    }
    return shapes.empty() ? "" : "(" + join(shapes, ", ") + ")";
}

int64_t median_of(std::vector<int64_t> values) {
    std::ranges::sort(values);
    return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

}  // namespace

std::string short_kernel_name(std::string_view name) {
    constexpr std::string_view kAnonymous = "(anonymous namespace)::";
    std::string text(name.substr(name.starts_with("void ") ? 5 : 0));
    for (size_t at = 0; (at = text.find(kAnonymous)) != std::string::npos;) {
        text.erase(at, kAnonymous.size());
    }
    const std::string_view head = trim(std::string_view(text).substr(0, text.find_first_of("<(")));
    return head.empty() ? text : std::string(head);
}

OperatorTable::OperatorTable(const Trace& trace, const Iterations& iterations)
    : trace_(&trace),
      iterations_(&iterations),
      sample_of_iteration_(iterations.windows.size(), -1) {
    int samples = 0;
    for (int trial = 0; trial < iterations.trials(); ++trial) {
        first_sample_of_trial_.push_back(samples);
        const int first = iterations.first_of_trial(trial);
        const int64_t count = iterations.first_of_trial(trial + 1) - first;
        const int64_t wanted = std::min<int64_t>(count, kSamplesInTrial);
        for (int i = 0; i < wanted; ++i) {
            sample_of_iteration_[first + (2 * i + 1) * count / (2 * wanted)] = samples++;
        }
    }
    first_sample_of_trial_.push_back(samples);
}

int OperatorTable::scope_within(int scope, int label) {
    if (const auto found = inner_scopes_.find(key_of(scope, label)); found != inner_scopes_.end()) {
        return found->second;
    }
    constexpr size_t kLongestScope = 500;
    if (scopes_.size() >= kRoomyCount || scopes_[scope].size() > kLongestScope) {
        return scope;
    }
    // The number in "layer 7" is a name, and that in "copy 130" counts the iterations.
    const std::string& text = trace_->labels()[label].text;
    const bool recurs = 2 * trace_->events_with(label) > std::ssize(iterations_->windows);
    const std::string name = scopes_[scope] + (recurs ? text : without_numbers(text)) + "/";
    const auto [entry, fresh] = scopes_by_name_.emplace(name, scopes_.size());
    if (fresh) {
        scopes_.push_back(name);
    }
    return inner_scopes_[key_of(scope, label)] = entry->second;
}

OperatorTable::Entry OperatorTable::describe(int scope, const Label& label) const {
    Entry entry;
    Operator& op = entry.label.op;
    if (label.op) {
        entry.label = *label.op;
    } else {
        op.name = label.kind == EventKind::Kernel ? short_kernel_name(label.text) : label.text;
        op.type = scope == kUnattributed ? "unattributed" : name_of(label.kind);
    }
    if (entry.label.named) {
        entry.family = op.name;
        return entry;
    }
    const bool roomy = entries_.size() < kRoomyCount;
    entry.family = (roomy || scope == kUnattributed ? scopes_[scope] : "") + op.name;
    op.inputs.resize(roomy ? op.inputs.size() : 0);
    op.name = entry.family + shapes_text(op.inputs);
    return entry;
}

int OperatorTable::operator_of(int scope, int label) {
    if (const auto found = ids_.find(key_of(scope, label)); found != ids_.end()) {
        return found->second;
    }
    Entry entry = describe(scope, trace_->labels()[label]);
    const auto [known, fresh] =
        ids_by_name_.emplace(std::pair(entry.label.op.name, entry.label.op.type), entries_.size());
    if (fresh) {
        entries_.push_back(std::move(entry));
    }
    return ids_[key_of(scope, label)] = known->second;
}

void OperatorTable::add_time(int op, int iteration, int64_t ns) {
    Entry& entry = entries_[op];
    entry.timed = entry.timed || iteration >= 0;
    if (const int sample = iteration < 0 ? -1 : sample_of_iteration_[iteration]; sample >= 0) {
        int64_t& sum = entry.ns_by_sample[sample];
        sum = std::clamp<int64_t>(sum + ns, 0, kLatestNs);
    }
}

void OperatorTable::add_call(int op, int iteration, int64_t host_ns) {
    if (iteration >= 0) {
        entries_[op].calls += 1;
        entries_[op].host_ns += static_cast<double>(host_ns);
    }
}

void OperatorTable::add_device_work(int op, int iteration, int label, int64_t ns) {
    add_time(op, iteration, ns);
    Entry& entry = entries_[op];
    entry.timed = true;
    entry.launches += iteration >= 0 ? 1 : 0;
    const Label& work = trace_->labels()[label];
    if (ns > entry.longest_kernel_ns && work.text != entry.label.op.name) {
        entry.longest_kernel_ns = ns;
        entry.label.op.implementation =
            work.kind == EventKind::Kernel ? short_kernel_name(work.text) : work.text;
    }
}

void OperatorTable::merge(Entry& into, const Entry& part) {
    for (const auto& [sample, ns] : part.ns_by_sample) {
        into.ns_by_sample[sample] = std::min(into.ns_by_sample[sample] + ns, kLatestNs);
    }
    into.calls += part.calls;
    into.host_ns += part.host_ns;
    into.launches += part.launches;
    if (part.longest_kernel_ns > into.longest_kernel_ns) {
        into.longest_kernel_ns = part.longest_kernel_ns;
        into.label.op.implementation = part.label.op.implementation;
    }
}

void OperatorTable::add_to(Build& build, Entry& entry, std::map<std::string, int>& node_ids) const {
    Operator& op = build.operators.emplace_back(std::move(entry.label.op));
    if (entry.label.nodes.empty()) {
        entry.label.nodes = {{op.name, op.type}};
    }
    for (SourceNode& node : entry.label.nodes) {
        const auto [known, fresh] =
            node_ids.emplace(node.name + '\n' + node.type, build.nodes.size());
        if (fresh) {
            build.nodes.push_back(std::move(node));
        }
        op.nodes.push_back(known->second);
    }
    const auto runs = static_cast<double>(iterations_->windows.size());
    if (entry.calls > 0) {
        op.figures["calls"] = entry.calls / runs;
    }
    if (entry.launches > 0) {
        op.figures["launches"] = entry.launches / runs;
        op.figures["host_ns"] = entry.host_ns / runs;
    }
    for (Trial& trial : build.trials) {
        std::vector<int64_t> times;
        for (int sample = first_sample_of_trial_[trial.number];
             sample < first_sample_of_trial_[trial.number + 1]; ++sample) {
            const auto found = entry.ns_by_sample.find(sample);
            times.push_back(found == entry.ns_by_sample.end() ? 0 : found->second);
        }
        trial.bursts[0].operator_ns.push_back(median_of(times));
    }
}

std::vector<int> OperatorTable::finish(Build& build) {
    // Shapes that change from one iteration to the next do not tell operators apart.
    std::vector<int> ids(entries_.size(), -1);
    std::vector<size_t> kept;
    std::map<std::pair<std::string, std::string>, int> shapeless;
    for (size_t i = 0; i < entries_.size(); ++i) {
        Entry& entry = entries_[i];
        if (!entry.timed) {
            continue;
        }
        Operator& op = entry.label.op;
        ids[i] = static_cast<int>(kept.size());
        if (op.name != entry.family &&
            std::ssize(entry.ns_by_sample) < first_sample_of_trial_.back()) {
            op.name = entry.family;
            op.inputs.clear();
        }
        if (op.name == entry.family) {
            ids[i] = shapeless.emplace(std::pair(op.name, op.type), ids[i]).first->second;
        }
        if (ids[i] == std::ssize(kept)) {
            kept.push_back(i);
        } else {
            merge(entries_[kept[ids[i]]], entry);
        }
    }
    std::map<std::string, int> variants;
    for (const size_t i : kept) {
        ++variants[entries_[i].family];
    }
    std::map<std::string, int> node_ids;
    for (const size_t i : kept) {
        if (variants[entries_[i].family] == 1) {  // its name needs no shapes
            entries_[i].label.op.name = entries_[i].family;
        }
        add_to(build, entries_[i], node_ids);
    }
    return ids;
}

}  // namespace opscope::storage
