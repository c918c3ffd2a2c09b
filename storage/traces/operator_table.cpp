#include "storage/traces/operator_table.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <span>

#include "common/text.h"

namespace opscope::storage {
namespace {

// Beyond this many, new scopes and shapes no longer make new operators.
constexpr size_t kRoomyCount = 20'000;

std::string shapes_text(const std::vector<TensorInfo>& inputs) {
    std::vector<std::string> shapes;
    for (const TensorInfo& input : std::span(inputs).first(std::min<size_t>(inputs.size(), 3))) {
        shapes.push_back(shape_text(input.shape));
    }
    return shapes.empty() ? "" : "(" + join(shapes, ", ") + ")";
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
    const bool recurs = 2 * trace_->events_with(label) > iterations_->size();
    const std::string name = scopes_[scope] + (recurs ? text : without_numbers(text)) + "/";
    const auto [entry, fresh] = scopes_by_name_.emplace(name, scopes_.size());
    if (fresh) {
        scopes_.push_back(name);
    }
    return inner_scopes_[key_of(scope, label)] = entry->second;
}

OperatorTable::Entry OperatorTable::describe(int scope, int label_id) const {
    const Label& label = trace_->labels()[label_id];
    Entry entry;
    Operator& op = entry.label.op;
    if (label.op) {
        entry.label = *label.op;
    } else {
        op.name = label.kind == EventKind::Kernel ? short_kernel_name(label.text) : label.text;
        op.type = scope == kUnattributed ? "unattributed" : name_of(label.kind);
        if (iterations_->marks[label_id] && trace_->events_with(label_id) == 1) {
            op.name = without_numbers(op.name);
        }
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
    return ids_[key_of(scope, label)] = add_entry(describe(scope, label));
}

int OperatorTable::own_row_of(int scope) {
    constexpr int kNoLabel = -1;
    if (const auto found = ids_.find(key_of(scope, kNoLabel)); found != ids_.end()) {
        return found->second;
    }
    const std::string name = scopes_[scope].substr(0, scopes_[scope].size() - 1);
    return ids_[key_of(scope, kNoLabel)] =
               add_entry({.label = {{.name = name, .type = "range"}}, .family = name});
}

int OperatorTable::add_entry(Entry entry) {
    const auto [known, fresh] =
        ids_by_name_.emplace(std::pair(entry.label.op.name, entry.label.op.type), entries_.size());
    if (fresh) {
        entries_.push_back(std::move(entry));
    }
    return known->second;
}

void OperatorTable::add_to_trial(std::vector<double>& sums, int run, int64_t ns) const {
    if (run >= 0) {
        sums.resize(iterations_->trials());
        sums[iterations_->trial_of(run)] += static_cast<double>(ns);
    }
}

void OperatorTable::add_time(int op, int run, int64_t ns) {
    add_to_trial(entries_[op].ns_by_trial, run, ns);
}

void OperatorTable::add_exposed_time(int op, int run, int64_t ns) {
    add_to_trial(entries_[op].exposed_by_trial, run, ns);
}

void OperatorTable::add_call(int op, int run, int64_t host_ns) {
    if (Entry& entry = entries_[op]; run >= 0) {
        entry.calls += 1;
        entry.host_ns += static_cast<double>(host_ns);
        entry.runs_called += std::exchange(entry.last_run, run) != run ? 1 : 0;
    }
}

void OperatorTable::add_device_work(int op, int run, int label, int64_t ns) {
    add_time(op, run, ns);
    Entry& entry = entries_[op];
    entry.ns_by_trial.resize(iterations_->trials());  // every kernel has a row, counted or not
    entry.launches += run >= 0 ? 1 : 0;
    const Label& work = trace_->labels()[label];
    if (ns > entry.longest_kernel_ns && work.text != entry.label.op.name) {
        entry.longest_kernel_ns = ns;
        entry.label.op.implementation =
            work.kind == EventKind::Kernel ? short_kernel_name(work.text) : work.text;
    }
}

void OperatorTable::merge(Entry& into, const Entry& part) {
    std::ranges::transform(into.ns_by_trial, part.ns_by_trial, into.ns_by_trial.begin(),
                           std::plus{});
    into.calls += part.calls;
    into.host_ns += part.host_ns;
    into.launches += part.launches;
    if (part.longest_kernel_ns > into.longest_kernel_ns) {
        into.longest_kernel_ns = part.longest_kernel_ns;
        into.label.op.implementation = part.label.op.implementation;
    }
}

void OperatorTable::add_to(Build& build, Entry& entry, std::map<std::string, int>& node_ids) {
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
    const auto runs = static_cast<double>(iterations_->runs());
    if (entry.calls > 0) {
        op.figures["calls"] = entry.calls / runs;
    }
    if (entry.launches > 0) {
        op.figures["launches"] = entry.launches / runs;
        op.figures["host_ns"] = entry.host_ns / runs;
    }
    for (Trial& trial : build.trials) {
        Burst& burst = trial.bursts[0];
        const auto count = static_cast<double>(burst.latency_ns.size());
        const double mean_ns =
            std::clamp(entry.ns_by_trial[trial.number] / count, 0.0, double{int64_t{1} << 60});
        burst.operator_ns.push_back(std::llround(mean_ns));
        total_ns_ += mean_ns * count;
    }
}

std::vector<int> OperatorTable::finish(Build& build) {
    // Shapes that change from one iteration to the next do not tell operators apart.
    std::vector<int> ids(entries_.size(), -1);
    std::vector<size_t> kept;
    std::map<std::pair<std::string, std::string>, int> shapeless;
    for (size_t i = 0; i < entries_.size(); ++i) {
        Entry& entry = entries_[i];
        if (entry.ns_by_trial.empty()) {
            entry.ns_by_trial = std::move(entry.exposed_by_trial);
            exposed_ns_ += std::reduce(entry.ns_by_trial.begin(), entry.ns_by_trial.end());
        }
        if (entry.ns_by_trial.empty()) {
            continue;
        }
        Operator& op = entry.label.op;
        ids[i] = static_cast<int>(kept.size());
        if (op.name != entry.family && entry.runs_called < iterations_->runs()) {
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
