// The record form's row that chooses what a run is, and training's settings.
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

    /// Nothing unless it trains. Otherwise those that differ from the defaults, by their flags'
    /// names.
    [[nodiscard]] std::optional<std::map<std::string, std::string>> settings() const;
    [[nodiscard]] bool generates() const;
    void choose_generation();

Q_SIGNALS:
    void changed();

private:
    QComboBox* work_;
    std::map<std::string, QComboBox*> choices_;
};

}  // namespace opscope::views
