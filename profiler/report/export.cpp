#include "profiler/report/export.h"

#include <algorithm>
#include <array>

#include "common/same_file.h"
#include "common/text.h"
#include "profiler/report/sides.h"
#include "storage/sharing/sharing.h"

namespace opscope::profiler {
namespace {

enum class Form : uint8_t { Html, Markdown, Csv, Chrome, GzippedChrome, Excerpt };

Form form_of(const fs::path& output) {
    constexpr auto kEndings =
        std::to_array<std::string_view>({".html", ".md", ".csv", ".json", ".json.gz", ".opscope"});
    const std::string name = to_lower(output.filename().string());
    const auto* const found =
        std::ranges::find_if(kEndings, [&](auto ending) { return name.ends_with(ending); });
    require(found != kEndings.end(),
            "{}: no export format has this extension; use .html, .md, .csv, .json, .json.gz or "
            ".opscope",
            output.string());
    return static_cast<Form>(found - kEndings.begin());
}

std::string report_in(Form form, const std::vector<OpenProfile>& files, const ReportChoice& choice,
                      const ExportRequest& request) {
    Report report = make_report(files, choice);
    if (request.anonymize) {
        report.invocation.reset();
    }
    if (form == Form::Html) {
        return report_html(report, files, request.style);
    }
    return form == Form::Csv ? report_csv(report) : report_markdown(report, request.style);
}

// The name that the chosen build has in the anonymous copy of its profile.
std::string alias_of(const std::string& name, const OpenProfile& original,
                     const OpenProfile& copy) {
    for (size_t c = 0; c < original.profile.cases.size(); ++c) {
        const std::vector<storage::Build>& builds = original.profile.cases[c].builds;
        if (const auto found = std::ranges::find(builds, name, &storage::Build::name);
            found != builds.end()) {
            return copy.profile.cases.at(c).builds.at(found - builds.begin()).name;
        }
    }
    return name;
}

// It is made from anonymous copies, so that no form has a way to show a name.
std::string anonymous_report(Form form, const std::vector<OpenProfile>& files,
                             const ExportRequest& request) {
    make_report(files, request.choice);  // a wrong choice is refused in the user's own names
    const TemporaryFolder folder;
    storage::Anonymizer anonymizer;
    std::vector<OpenProfile> copies;
    for (const OpenProfile& file : files) {
        std::vector<OpenProfile> parts;
        for (const OpenProfile& part : file.parts ? std::span(*file.parts) : std::span(&file, 1)) {
            const fs::path path =
                folder.path() /
                fmt::format("{}.{}", copies.empty() ? "first" : "second", parts.size());
            storage::write_excerpt(part.path, path, &anonymizer);
            parts.push_back(open_profile(path));
        }
        copies.push_back(file.parts ? pooled_profile(std::move(parts)) : std::move(parts.front()));
    }
    ReportChoice choice = request.choice;
    choice.baseline = alias_of(choice.baseline, files.front(), copies.front());
    choice.candidate = alias_of(choice.candidate, files.back(), copies.back());
    return report_in(form, copies, choice, request);
}

}  // namespace

void check_export(const ExportRequest& request) {
    form_of(request.output);
    require_replaceable(request.output, request.force);
}

void export_to(const std::vector<OpenProfile>& files, const ExportRequest& request) {
    const Form form = form_of(request.output);
    for (const OpenProfile& file : files) {
        require_not_an_input(request.output, sources_of(file));
    }
    if (form < Form::Chrome) {
        write_file(request.output,
                   request.anonymize ? anonymous_report(form, files, request)
                                     : report_in(form, files, request.choice, request),
                   request.force);
        return;
    }
    require(files.size() == 1, "{}: can hold one profile; only .html, .md and .csv compare two",
            request.output.string());
    storage::Anonymizer aliases;
    storage::Anonymizer* const anonymizer = request.anonymize ? &aliases : nullptr;
    OutputFile output(request.output, request.force);
    if (form == Form::Excerpt) {
        storage::write_excerpt(files[0].path, output.path(), anonymizer);
    } else {
        storage::write_chrome_trace(files[0].path, output.path(), form == Form::GzippedChrome,
                                    anonymizer);
    }
    output.finish();
}

}  // namespace opscope::profiler
