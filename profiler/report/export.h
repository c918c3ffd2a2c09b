// A report in the forms that travel. docs/sharing.md describes them.
#pragma once

#include "profiler/report/report.h"

namespace opscope::profiler {

/// For a pull-request comment, with fewer rows than were asked for if it would be too long.
std::string report_markdown(const Report& report, ReportStyle style);
/// One line for each operator, total and remainder.
std::string report_csv(const Report& report);
/// One test for each check of the gates. Throws if there are none.
std::string report_junit(const Report& report);
/// One file that needs no network. `files` are those that the report was made from.
std::string report_html(const Report& report, const std::vector<OpenProfile>& files,
                        const ReportStyle& style = {});

struct ExportRequest {
    /// Its ending chooses the form: .html, .md, .csv, .json, .json.gz or .opscope.
    fs::path output;
    bool force = false;
    bool anonymize = false;
    ReportChoice choice;  ///< for the first three, which may also compare two files
    ReportStyle style;
};

/// Throws `InputError` unless `export_to` could write there.
void check_export(const ExportRequest& request);

/// Writes the whole file or nothing. It may take seconds: call it off the interface thread.
void export_to(const std::vector<OpenProfile>& files, const ExportRequest& request);

}  // namespace opscope::profiler
