// The record form's row for a language model: how many tokens, after which prompt.
#pragma once

#include <QWidget>

class QLineEdit;
class QSpinBox;

namespace opscope::views {

class GenerationEditor : public QWidget {
    Q_OBJECT

public:
    GenerationEditor();

    [[nodiscard]] int new_tokens() const;
    /// As `--prompt-tokens` takes them, or empty.
    [[nodiscard]] QString prompt_tokens() const;

Q_SIGNALS:
    void changed();

private:
    QSpinBox* new_tokens_;
    QLineEdit* prompt_tokens_;
};

}  // namespace opscope::views
