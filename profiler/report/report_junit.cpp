#include <fmt/format.h>

#include <algorithm>

#include "common/error.h"
#include "profiler/report/export.h"
#include "profiler/report/markup.h"

namespace opscope::profiler {

std::string report_junit(const Report& report) {
    const std::vector<GateCheck>& checks = report.gates.checks;
    require(!checks.empty(), "--format junit lists gates; give one, such as --fail-slower 3%");
    std::string cases;
    for (const GateCheck& check : checks) {
        // A service follows a test by its name, which therefore holds no figure.
        cases += fmt::format(R"(    <testcase classname="{}" name="{}: {}" time="0">)"
                             "\n",
                             markup_text(check.subject), check.gate, markup_text(check.threshold));
        if (check.status != GateStatus::Passed) {
            cases += fmt::format(R"(      <{0} type="{1}" message="{2}">{2}</{0}>)"
                                 "\n",
                                 check.status == GateStatus::Failed ? "failure" : "error",
                                 name_of(check.status), markup_text(check.reason));
        }
        cases += fmt::format("      <system-out>{}</system-out>\n    </testcase>\n",
                             markup_text(check.figure));
    }
    const auto count = [&](GateStatus status) {
        return std::ranges::count(checks, status, &GateCheck::status);
    };
    return fmt::format(R"xml(<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="opscope" tests="{}" failures="{}" errors="{}" skipped="0" time="0">
{}  </testsuite>
</testsuites>
)xml",
                       checks.size(), count(GateStatus::Failed), count(GateStatus::Undecided),
                       cases);
}

}  // namespace opscope::profiler
