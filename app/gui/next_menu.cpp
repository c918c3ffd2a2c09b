#include "app/gui/next_menu.h"

#include "app/gui/tuning_dialog.h"
#include "common/error.h"
#include "views/style/text.h"
#include "views/widgets/dialogs.h"

namespace opscope::gui {
namespace {

// A data set is not one input, but it still calibrates.
void set_data_aside(profiler::Experiment& experiment) {
    if (experiment.calibration_data.empty()) {
        experiment.calibration_data = experiment.data;
    }
    experiment.data.clear();
}

}  // namespace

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
            FollowUp follow_up{workspace_.pairing(), of_selection ? selected_nodes(workspace_)
                                                                  : std::vector<std::string>{}};
            if (const Recorded* known = recorded()) {
                follow_up.recorded = known->experiment;
                follow_up.is_remote = known->is_remote;
            }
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

void NextMenu::remember(const QString& profile, const profiler::RecordRequest& request,
                        bool is_remote) {
    const fs::path path = fs::absolute(profile.toStdString()).lexically_normal();
    recorded_.erase(path);
    if (request.experiments.size() == 1 && request.experiments[0].models.size() == 1) {
        std::error_code ignored;
        Recorded& known = recorded_[path];
        known = {request.experiments[0], is_remote, fs::last_write_time(path, ignored)};
        if (!known.experiment.labels.empty()) {
            set_data_aside(known.experiment);
        }
    }
}

const NextMenu::Recorded* NextMenu::recorded() const {
    const auto& pair = workspace_.pairing();
    const auto found = pair ? recorded_.find(pair->sides[0].entry.file->source) : recorded_.end();
    std::error_code ignored;
    return found != recorded_.end() &&
                   found->second.time == fs::last_write_time(found->first, ignored)
               ? &found->second
               : nullptr;
}

void NextMenu::tune() {
    const Recorded* known = recorded();
    show_dialog(tuning_dialog(known != nullptr ? views::qs(known->experiment.models[0]) : "",
                              parentWidget()),
                /*records=*/true, /*tunes=*/true);
}

void NextMenu::show_dialog(views::TaskDialog* dialog, bool records, bool tunes) {
    dialog->on_done = [this, records, tunes](const QString& path, profiler::RecordRequest request) {
        if (tunes) {
            set_data_aside(request.experiments[0]);
        }
        remember(path, request, /*is_remote=*/false);
        (records ? open_ : saved_)(path);
    };
    dialog->open();
}

}  // namespace opscope::gui
