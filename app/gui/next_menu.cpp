#include "app/gui/next_menu.h"

#include "app/gui/tuning_dialog.h"
#include "common/error.h"
#include "views/style/text.h"
#include "views/widgets/dialogs.h"

namespace opscope::gui {

NextMenu::NextMenu(views::Workspace& workspace, TakePath open, TakePath saved, QWidget* window)
    : QMenu(tr("&Investigate"), window),
      workspace_(workspace),
      open_(std::move(open)),
      saved_(std::move(saved)) {
    add_follow_up(tr("&Find the cause of the change…"), explaining_dialog, /*of_selection=*/false,
                  /*records=*/true);
    addAction(tr("&Tune a model…"), this, &NextMenu::tune);
    addSeparator();
    row_actions_ = {
        add_follow_up(tr("&Prove that the selection is the cause…"), explaining_dialog,
                      /*of_selection=*/true, /*records=*/true),
        add_follow_up(tr("&Keep the selection in f32 and measure again…"), keeping_dialog,
                      /*of_selection=*/true, /*records=*/true),
        add_follow_up(tr("E&xtract the selection…"), extracting_dialog,
                      /*of_selection=*/true, /*records=*/false)};
}

QAction* NextMenu::add_follow_up(const QString& title, MakeDialog make, bool of_selection,
                                 bool records) {
    QAction* action = addAction(title, this, [=, this] {
        try {
            const FollowUp follow_up{
                workspace_.pairing(),
                of_selection ? selected_nodes(workspace_) : std::vector<std::string>{}, recorded()};
            require(!of_selection || !follow_up.nodes.empty(),
                    "the selected rows name no node of the model's file");
            show_dialog(make(follow_up, parentWidget()), records);
        } catch (const InputError& error) {
            views::explain(parentWidget(), tr("Not for these builds"), views::qs(error.what()));
        }
    });
    const auto enable = [=, this] {
        action->setEnabled(workspace_.pairing() &&
                           (!of_selection || !workspace_.selection().rows.empty()));
    };
    connect(&workspace_, &views::Workspace::pairing_changed, this, enable);
    connect(&workspace_, &views::Workspace::selection_changed, this, enable);
    enable();
    return action;
}

void NextMenu::remember(const QString& profile, const profiler::RecordRequest& request) {
    const fs::path path = fs::absolute(profile.toStdString()).lexically_normal();
    recorded_.erase(path);
    if (request.experiments.size() == 1 && request.experiments[0].models.size() == 1) {
        recorded_[path] = request.experiments[0];
    }
}

std::optional<profiler::Experiment> NextMenu::recorded() const {
    const auto& pair = workspace_.pairing();
    const auto found = pair ? recorded_.find(pair->sides[0].entry.file->source) : recorded_.end();
    return found == recorded_.end() ? std::nullopt : std::optional(found->second);
}

void NextMenu::tune() {
    const std::optional<profiler::Experiment> known = recorded();
    show_dialog(tuning_dialog(known ? views::qs(known->models[0]) : "", parentWidget()),
                /*records=*/true);
}

void NextMenu::show_dialog(views::TaskDialog* dialog, bool records) {
    dialog->on_done = [this, records](const QString& path, const profiler::RecordRequest& request) {
        remember(path, request);
        (records ? open_ : saved_)(path);
    };
    dialog->open();
}

}  // namespace opscope::gui
