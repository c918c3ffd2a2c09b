// `opscope compare`: the report in its forms, and the gates.
#include <cmath>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/sides.h"
#include "common/same_file.h"
#include "common/text.h"
#include "profiler/report/export.h"
#include "profiler/report/gates.h"

namespace opscope::cli {
namespace {

std::string formatted(const profiler::Report& report,
                      const std::vector<profiler::OpenProfile>& files, const Flags& flags) {
    const profiler::ReportStyle style = style_of(flags, flags.output.empty());
    if (flags.format == "html") {
        return profiler::report_html(report, files, style);
    }
    if (flags.format == "markdown") {
        return profiler::report_markdown(report, style);
    }
    if (flags.format == "junit") {
        return profiler::report_junit(report);
    }
    if (flags.format == "csv") {
        return profiler::report_csv(report);
    }
    return flags.format == "json" ? profiler::report_json(report)
                                  : profiler::report_text(report, style);
}

int status_of(const profiler::GateResult& gates) {
    const bool failed = gates.status == profiler::GateStatus::Failed;
    for (const profiler::GateCheck& check : gates.checks) {
        if (check.status != profiler::GateStatus::Passed) {
            std::cerr << "opscope: gate: " << printable(check.reason) << '\n';
        }
    }
    if (gates.status == profiler::GateStatus::Passed) {
        return kDone;
    }
    return failed ? kGateFailed : kGateUndecided;
}

}  // namespace

int compare(const Flags& flags) {
    require_not_an_input(flags.output, all_files(flags));
    const std::vector<profiler::OpenProfile> files = open_sides(flags);
    profiler::Report report = profiler::make_report(files, choice_of(flags));
    if (flags.format == "text") {  // the other forms travel, and so hold no paths
        report.invocation = {.files = side_words(flags)};
    }
    require(flags.fail_kl.value_or(0) >= 0, "--fail-kl takes a divergence from 0 on, such as 0.05");
    require(std::isfinite(flags.fail_sqnr.value_or(0)), "--fail-sqnr takes a number of decibels");
    report.gates = profiler::check_gates(
        report,
        {.slower = profiler::parse_allowance(flags.fail_slower, "--fail-slower"),
         .p99 = profiler::parse_allowance(flags.fail_p99, "--fail-p99"),
         .cold_start = profiler::parse_allowance(flags.fail_cold_start, "--fail-cold-start"),
         .memory = profiler::parse_allowance(flags.fail_memory, "--fail-memory"),
         .sqnr_db = flags.fail_sqnr,
         .kl = flags.fail_kl});
    const std::string text = formatted(report, files, flags);
    if (flags.output.empty()) {
        print_result(text);
    } else {
        write_file(flags.output, text, flags.force);
    }
    print_warnings(report.failures);
    print_warnings(report.warnings);
    return status_of(report.gates);
}

}  // namespace opscope::cli
