#include "views/record/generation_editor.h"

#include <QBoxLayout>
#include <QLineEdit>
#include <QSpinBox>

#include "views/style/text.h"
#include "views/widgets/panes.h"

namespace opscope::views {

GenerationEditor::GenerationEditor()
    : new_tokens_(named<QSpinBox>("newTokens")), prompt_tokens_(named<QLineEdit>("promptTokens")) {
    new_tokens_->setRange(1, 1'000'000);
    new_tokens_->setValue(64);
    new_tokens_->setSuffix(tr(" new"));
    new_tokens_->setAccessibleName(tr("New tokens"));
    prompt_tokens_->setPlaceholderText(tr("Of the prompt: 128, or several for a sweep: 32,512"));
    prompt_tokens_->setAccessibleName(tr("Prompt tokens"));
    auto* row = new QHBoxLayout(this);
    row->setContentsMargins({});
    row->setSpacing(6);
    row->addWidget(new_tokens_);
    row->addWidget(prompt_tokens_, 1);
    connect(new_tokens_, &QSpinBox::valueChanged, this, &GenerationEditor::changed);
    connect(prompt_tokens_, &QLineEdit::textChanged, this, &GenerationEditor::changed);
}

int GenerationEditor::new_tokens() const {
    return new_tokens_->value();
}

QString GenerationEditor::prompt_tokens() const {
    return prompt_tokens_->text().remove(' ');
}

}  // namespace opscope::views
