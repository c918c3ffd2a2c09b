#include "views/record/training_editor.h"

#include <QBoxLayout>
#include <QComboBox>

#include "views/widgets/panes.h"

namespace opscope::views {

TrainingEditor::TrainingEditor() : work_(combo_box("work", tr("What one run is"))) {
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins({});
    row->setSpacing(6);
    work_->addItems({tr("Inference"), tr("Training steps"), tr("Generating tokens")});
    row->addWidget(work_);
    connect(work_, &QComboBox::currentIndexChanged, this, &TrainingEditor::changed);
    const auto add = [&](const char* key, const QString& about,
                         const std::vector<std::pair<QString, QString>>& items) {
        QComboBox* box = choices_[key] = combo_box(key, about);
        for (const auto& [text, value] : items) {
            box->addItem(text, value);
        }
        row->addWidget(box);
        box->hide();
        connect(work_, &QComboBox::currentIndexChanged, box,
                [box](int work) { box->setVisible(work == 1); });
        connect(box, &QComboBox::currentIndexChanged, this, &TrainingEditor::changed);
    };
    add("loss", tr("The loss of the model's first output"),
        {{tr("A loss that suits the model"), "auto"},
         {tr("Cross-entropy"), "cross-entropy"},
         {tr("Mean squared error"), "mse"},
         {tr("The output itself"), "own"}});
    add("optimizer", tr("The optimizer"),
        {{tr("SGD with momentum"), "sgd"}, {"Adam", "adam"}, {"LAMB", "lamb"}});
    add("statistics", tr("The statistics that BatchNorm uses"),
        {{tr("Batch statistics"), "batch"}, {tr("Frozen statistics"), "frozen"}});
    row->addStretch();
}

bool TrainingEditor::generates() const {
    return work_->currentIndex() == 2;
}

void TrainingEditor::choose_generation() {
    work_->setCurrentIndex(2);
}

std::optional<std::map<std::string, std::string>> TrainingEditor::settings() const {
    if (work_->currentIndex() != 1) {
        return std::nullopt;
    }
    std::map<std::string, std::string> chosen;
    for (const auto& [key, box] : choices_) {
        if (box->currentIndex() > 0) {
            chosen[key] = box->currentData().toString().toStdString();
        }
    }
    return chosen;
}

}  // namespace opscope::views
