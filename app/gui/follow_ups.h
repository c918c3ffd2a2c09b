// What to do next with an open comparison, each as a dialog that starts from what was recorded.
#pragma once

#include "views/record/task_dialog.h"
#include "views/workspace/workspace.h"

namespace opscope::gui {

struct FollowUp {
    std::shared_ptr<const views::Pairing> pairing;
    std::vector<std::string> nodes;  ///< of the selected rows; none for the whole model
    /// If the window made the profile. Otherwise the user is asked for the paths that it lacks.
    std::optional<profiler::Experiment> recorded;
    bool is_remote = false;
};

/// Those of the model's file, as the candidate names them.
std::vector<std::string> selected_nodes(const views::Workspace& workspace);

/// These throw `InputError` where they do not apply, as to a trace.
views::TaskDialog* explaining_dialog(const FollowUp& follow_up, QWidget* parent);
views::TaskDialog* keeping_dialog(const FollowUp& follow_up, QWidget* parent);
views::TaskDialog* extracting_dialog(const FollowUp& follow_up, QWidget* parent);

}  // namespace opscope::gui
