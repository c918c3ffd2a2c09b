// Decides which calls of a trace are one operator, and adds up each operator's time.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "storage/traces/iterations.h"

namespace opscope::storage {

/// "at::native::reduce_kernel", without its template arguments and parameters.
std::string short_kernel_name(std::string_view name);

/// Hands out provisional ids, since only the end of a trace shows which shapes recur.
class OperatorTable {
public:
    static constexpr int kTopScope = 0;
    static constexpr int kUnattributed = 1;  ///< the scope of a device's work that has no launcher

    OperatorTable(const Trace& trace, const Iterations& iterations)
        : trace_(&trace), iterations_(&iterations) {}

    /// The scope inside a range with this label.
    int scope_within(int scope, int label);
    /// The operator that an event with this label is, when no other holds it.
    int operator_of(int scope, int label);
    /// The row for the time of a scope's range that lies outside its operators.
    int own_row_of(int scope);

    /// `run` may be -1, and `ns` negative.
    void add_time(int op, int run, int64_t ns);
    void add_call(int op, int run, int64_t host_ns);
    void add_device_work(int op, int run, int label, int64_t ns);
    /// A call's time while the device idles. It counts if the operator never has any other.
    void add_exposed_time(int op, int run, int64_t ns);

    /// Fills in the nodes, the operators, and the operators' times in `build`'s trials. Gives each
    /// provisional id's operator, or -1 for one that has no time.
    std::vector<int> finish(Build& build);
    /// After `finish`, over all runs: the time of all rows, and the part of it that was exposed.
    [[nodiscard]] double total_ns() const { return total_ns_; }
    [[nodiscard]] double exposed_ns() const { return exposed_ns_; }

private:
    struct Entry {
        OperatorLabel label;
        std::string family;               ///< its name without its shapes
        std::vector<double> ns_by_trial;  ///< empty while it has no time
        std::vector<double> exposed_by_trial;
        int runs_called = 0;
        int last_run = -1;
        double calls = 0;
        double host_ns = 0;
        double launches = 0;
        int64_t longest_kernel_ns = -1;
    };

    [[nodiscard]] Entry describe(int scope, int label) const;
    int add_entry(Entry entry);
    void add_to_trial(std::vector<double>& sums, int run, int64_t ns) const;
    static void merge(Entry& into, const Entry& part);
    void add_to(Build& build, Entry& entry, std::map<std::string, int>& node_ids);

    const Trace* trace_;
    const Iterations* iterations_;
    std::vector<std::string> scopes_{"", "unattributed/"};
    std::unordered_map<uint64_t, int> inner_scopes_;
    std::map<std::string, int> scopes_by_name_;
    std::vector<Entry> entries_;
    std::unordered_map<uint64_t, int> ids_;
    std::map<std::pair<std::string, std::string>, int> ids_by_name_;
    double total_ns_ = 0;
    double exposed_ns_ = 0;
};

/// Two ids as one key.
inline uint64_t key_of(int high, int low) {
    return uint64_t{static_cast<uint32_t>(high)} << 32U | static_cast<uint32_t>(low);
}

}  // namespace opscope::storage
