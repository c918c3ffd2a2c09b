// The recordings that the window offers, each as a dialog that is ready to open.
#pragma once

#include "views/record/record_dialog.h"
#include "views/window/start_page.h"

namespace opscope::gui {

/// `models` are files that the user has already named.
views::RecordDialog* own_recording(const QStringList& models, QWidget* parent);

/// These two write where the commands of their names do. They throw if they cannot start.
views::RecordDialog* demo_recording(QWidget* parent);
views::RecordDialog* study_recording(const QString& name, QWidget* parent);

std::vector<views::StartPage::Offer> study_offers();

}  // namespace opscope::gui
