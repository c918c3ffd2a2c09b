// The record form's row that chooses between inference and training, and training's settings.
#pragma once

#include <QWidget>
#include <map>
#include <optional>
#include <string>

class QComboBox;

namespace opscope::views {

class TrainingEditor : public QWidget {
    Q_OBJECT

public:
    TrainingEditor();

    /// Nothing for inference. Otherwise those that differ from the defaults, by their flags' names.
    [[nodiscard]] std::optional<std::map<std::string, std::string>> settings() const;

Q_SIGNALS:
    void changed();

private:
    QComboBox* work_;
    std::map<std::string, QComboBox*> choices_;
};

}  // namespace opscope::views
