#include "engine/core/processors.h"

#include <hwloc.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <memory>

#include "common/text.h"

namespace opscope::engine {
namespace {

using Topology = std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)>;
using CpuSet = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

// Every worker reads it, so it holds only the cores, and the caches for who asks.
Topology read_topology(hwloc_type_filter_e caches) {
    hwloc_topology_t topology = nullptr;
    if (hwloc_topology_init(&topology) != 0) {
        throw std::bad_alloc();
    }
    Topology owner(topology, hwloc_topology_destroy);
    hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    hwloc_topology_set_cache_types_filter(topology, caches);
    // A cluster may keep its topology in a file, and threads must then be pinned all the same.
    hwloc_topology_set_flags(
        topology, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
                      HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                      HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
    if (hwloc_topology_load(topology) != 0) {
        throw std::runtime_error("hwloc cannot read which processors this machine has");
    }
    return owner;
}

hwloc_topology_t the_topology() {
    static const Topology topology = read_topology(HWLOC_TYPE_FILTER_KEEP_NONE);
    return topology.get();
}

// A group without a limit has "max" or -1 there.
std::optional<double> quota_in(const std::filesystem::path& group) {
    double quota = 0;
    double period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
        std::ifstream(group / "cpu.cfs_quota_us") >> quota;
        std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    return quota > 0 && period > 0 ? std::optional(quota / period) : std::nullopt;
}

}  // namespace

const std::vector<int>& allowed_cpus() {
    static const std::vector<int> allowed = [] {
        const CpuSet set(hwloc_bitmap_dup(hwloc_topology_get_allowed_cpuset(the_topology())),
                         hwloc_bitmap_free);
        hwloc_get_cpubind(the_topology(), set.get(), HWLOC_CPUBIND_THREAD);
        std::vector<int> cpus;
        for (int cpu = -1; (cpu = hwloc_bitmap_next(set.get(), cpu)) >= 0;) {
            cpus.push_back(cpu);
        }
        return cpus;
    }();
    return allowed;
}

std::vector<std::vector<int>> cores_of(std::span<const int> cpus) {
    std::map<int, std::vector<int>> by_first_cpu;
    for (const int cpu : cpus.empty() ? std::span(allowed_cpus()) : cpus) {
        const hwloc_obj* unit = hwloc_get_pu_obj_by_os_index(the_topology(), cpu);
        const bool in_core = unit != nullptr && unit->parent->type == HWLOC_OBJ_CORE;
        by_first_cpu[in_core ? hwloc_bitmap_first(unit->parent->cpuset) : cpu].push_back(cpu);
    }
    std::vector<std::vector<int>> cores;
    cores.reserve(by_first_cpu.size());
    for (auto& [first, own] : by_first_cpu) {
        cores.push_back(std::move(own));
    }
    return cores;
}

// Rounded down, because a group that has used up its quota stands still, with all its threads.
int default_thread_count(std::span<const int> cpus) {
    static const std::optional<double> quota = cpu_quota();
    const auto cores = static_cast<double>(cores_of(cpus).size());
    return std::max(static_cast<int>(std::min(cores, quota.value_or(cores))), 1);
}

// The limits of the groups around one hold for it too. In a container the top one is its own.
std::optional<double> cpu_quota(const std::filesystem::path& root) {
    std::optional<double> least;
    std::ifstream groups(root / "proc/self/cgroup");
    for (std::string number, controllers, path; std::getline(groups, number, ':') &&
                                                std::getline(groups, controllers, ':') &&
                                                std::getline(groups, path);) {
        if (!controllers.empty() && std::ranges::count(split(controllers, ","), "cpu") == 0) {
            continue;
        }
        std::filesystem::path group = root / "sys/fs/cgroup" / (controllers.empty() ? "" : "cpu");
        for (const std::string& part : split(path, "/")) {
            if (const std::optional<double> quota = quota_in(group /= part)) {
                least = std::min(*quota, least.value_or(*quota));
            }
        }
    }
    return least;
}

void pin_this_thread(std::span<const int> cpus) {
    const CpuSet set(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    for (const int cpu : cpus) {
        hwloc_bitmap_set(set.get(), cpu);
    }
    hwloc_set_cpubind(the_topology(), set.get(), HWLOC_CPUBIND_THREAD);
}

int64_t largest_cache_bytes() {
    const Topology topology = read_topology(HWLOC_TYPE_FILTER_KEEP_ALL);
    for (const auto level : {HWLOC_OBJ_L4CACHE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE}) {
        if (const hwloc_obj* cache = hwloc_get_obj_by_type(topology.get(), level, 0)) {
            return static_cast<int64_t>(cache->attr->cache.size);
        }
    }
    return 0;
}

}  // namespace opscope::engine
