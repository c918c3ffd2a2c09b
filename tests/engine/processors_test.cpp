// The quota of a control group, in folders that are laid out as Linux does.
#include "engine/core/processors.h"

#include "common/files.h"
#include "tests/support.h"

namespace opscope::engine {
namespace {

std::optional<double> quota_with(const std::string& groups,
                                 const std::map<std::string, std::string>& files) {
    const TemporaryFolder root;
    const auto put = [&](const fs::path& path, const std::string& text) {
        fs::create_directories((root.path() / path).parent_path());
        std::ofstream(root.path() / path) << text << '\n';
    };
    put("proc/self/cgroup", groups);
    for (const auto& [name, text] : files) {
        put("sys/fs/cgroup/" + name, text);
    }
    return cpu_quota(root.path());
}

TEST(Processors, TheTightestGroupOfVersion2SetsTheQuota) {
    EXPECT_EQ(quota_with("0::/", {{"cpu.max", "250000 100000"}}), 2.5);
    EXPECT_EQ(quota_with("0::/", {{"cpu.max", "max 100000"}}), std::nullopt);
    EXPECT_EQ(quota_with("0::/pods/a:b/job", {{"pods/cpu.max", "800000 100000"},
                                              {"pods/a:b/cpu.max", "150000 50000"},
                                              {"pods/a:b/job/cpu.max", "max 100000"},
                                              {"pods/other/cpu.max", "1000 100000"}}),
              3);
}

TEST(Processors, AContainerOfVersion1SeesItsGroupAtTheTop) {
    const std::string groups = "5:cpuset:/small\n4:cpu,cpuacct:/docker/1f\n0::/";
    const auto files = [](const char* quota) {
        return std::map<std::string, std::string>{{"cpu/cpu.cfs_quota_us", quota},
                                                  {"cpu/cpu.cfs_period_us", "100000"},
                                                  {"cpu/small/cpu.cfs_quota_us", "1000"},
                                                  {"cpu/small/cpu.cfs_period_us", "100000"}};
    };
    EXPECT_EQ(quota_with(groups, files("400000")), 4);
    EXPECT_EQ(quota_with(groups, files("-1")), std::nullopt);
    EXPECT_EQ(quota_with("", {}), std::nullopt);
}

}  // namespace
}  // namespace opscope::engine
