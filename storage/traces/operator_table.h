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

    OperatorTable(const Trace& trace, const Iterations& iterations);

    /// The scope inside a range with this label.
    int scope_within(int scope, int label);
    /// The operator that an event with this label is, when no other holds it.
    int operator_of(int scope, int label);

    /// `iteration` may be -1, and `ns` negative.
    void add_time(int op, int iteration, int64_t ns);
    void add_call(int op, int iteration, int64_t host_ns);
    void add_device_work(int op, int iteration, int label, int64_t ns);

    /// Fills in the nodes, the operators, and the operators' times in `build`'s trials. Gives each
    /// provisional id's operator, or -1 for one that has no time.
    std::vector<int> finish(Build& build);

private:
    struct Entry {
        OperatorLabel label;
        std::string family;  ///< its name without its shapes
        std::map<int, int64_t> ns_by_sample;
        double calls = 0;
        double host_ns = 0;
        double launches = 0;
        int64_t longest_kernel_ns = -1;
        bool timed = false;
    };

    [[nodiscard]] Entry describe(int scope, const Label& label) const;
    static void merge(Entry& into, const Entry& part);
    void add_to(Build& build, Entry& entry, std::map<std::string, int>& node_ids) const;

    const Trace* trace_;
    const Iterations* iterations_;
    std::vector<int> sample_of_iteration_;  ///< -1 for those that the medians do not use
    std::vector<int> first_sample_of_trial_;
    std::vector<std::string> scopes_{"", "unattributed/"};
    std::unordered_map<uint64_t, int> inner_scopes_;
    std::map<std::string, int> scopes_by_name_;
    std::vector<Entry> entries_;
    std::unordered_map<uint64_t, int> ids_;
    std::map<std::pair<std::string, std::string>, int> ids_by_name_;
};

/// Two ids as one key.
inline uint64_t key_of(int high, int low) {
    return uint64_t{static_cast<uint32_t>(high)} << 32U | static_cast<uint32_t>(low);
}

}  // namespace opscope::storage
