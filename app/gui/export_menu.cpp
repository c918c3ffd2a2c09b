#include "app/gui/export_menu.h"

#include "common/same_file.h"
#include "profiler/report/export.h"
#include "profiler/report/sides.h"
#include "views/style/text.h"

namespace opscope::gui {

ExportMenu::ExportMenu(views::Workspace& workspace, std::function<bool()> shows_everything,
                       QWidget* window)
    : QMenu(tr("&Export"), window),
      workspace_(workspace),
      shows_everything_(std::move(shows_everything)) {
    add_form(tr("Report as &HTML…"), {{tr("Web page"), "html"}}, true);
    add_form(tr("Report as &Markdown…"), {{tr("Markdown"), "md"}}, true);
    add_form(tr("Report as &CSV…"), {{tr("Comma-separated values"), "csv"}}, true);
    addSeparator();
    add_form(tr("Events for &Perfetto…"),
             {{tr("Chrome trace"), "json"}, {tr("Compressed Chrome trace"), "json.gz"}}, false);
    add_form(tr("&Small copy of the profile…"), {{tr("Profile"), "opscope"}}, false);
    addSeparator();
    anonymize_ = addAction(tr("&Anonymize the model's names"));
    anonymize_->setCheckable(true);
}

void ExportMenu::add_form(const QString& title, const std::vector<views::FileKind>& kinds,
                          bool is_report) {
    addAction(title, this, [=, this] {
        const fs::path& source = workspace_.pairing()->sides[0].entry.file->source;
        views::ask_where_to_save(
            parentWidget(), tr("Export"),
            views::qs(source.stem().string()) + (is_report ? "" : "-export"), kinds,
            [this, is_report](const QString& path) { write(path, is_report); });
    });
}

void ExportMenu::write(const QString& path, bool is_report) {
    const std::shared_ptr<const views::Pairing> pair = workspace_.pairing();
    const views::Entry& first = pair->sides.front().entry;
    const views::Entry& last = pair->sides.back().entry;
    const bool two_files = is_report && first.file != last.file;
    profiler::ExportRequest request{
        .output = path.toStdString(), .force = true, .anonymize = anonymize_->isChecked()};
    if (is_report && !shows_everything_() && !pair->alone() &&
        (two_files || first.model_case == last.model_case)) {
        request.choice = {first.build->name, last.build->name};
    }
    request.choice.drift = pair->library->drift();
    std::erase_if(jobs_, [](const auto& job) { return !job->running(); });
    jobs_.push_back(std::make_unique<views::Job>(workspace_.jobs()));
    jobs_.back()->start(
        [this, pair, request, two_files, path](const auto&) -> views::Job::Show {
            for (const profiler::OpenProfile& open : pair->library->files()) {
                require_not_an_input(request.output, profiler::sources_of(open));
            }
            std::vector files{*pair->sides.front().entry.file};
            if (two_files) {
                files.push_back(*pair->sides.back().entry.file);
            }
            profiler::export_to(files, request);
            return [this, path] { Q_EMIT exported(path); };
        },
        [this](const std::exception_ptr& failure) {
            views::explain(parentWidget(), tr("Cannot export"), views::message_of(failure));
        });
}

}  // namespace opscope::gui
