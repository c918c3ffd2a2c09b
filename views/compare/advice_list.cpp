#include "views/compare/advice_list.h"

#include <QBoxLayout>
#include <QClipboard>
#include <QGuiApplication>
#include <QLabel>
#include <QToolButton>

#include "views/style/text.h"

namespace opscope::views {

AdviceList::AdviceList(Workspace& workspace)
    : workspace_(workspace), lines_(new QVBoxLayout(this)) {
    lines_->setContentsMargins({});
    lines_->setSpacing(2);
}

void AdviceList::show_advice(const Pairing& pairing) {
    constexpr size_t kMostShown = 3;
    qDeleteAll(findChildren<QWidget*>(Qt::FindDirectChildrenOnly));
    for (const PairAdvice& advice :
         std::span(pairing.advice).first(std::min(pairing.advice.size(), kMostShown))) {
        auto* line = new QHBoxLayout(new QWidget);
        line->setContentsMargins({});
        line->addWidget(heading_label("adviceMark", tr("Advice")));
        line->addWidget(plain_label("advice", qs(advice.sentence)), 1);
        const auto add_button = [&](const char* name, const QString& text) {
            auto* button = named<QToolButton>(name);
            button->setText(text);
            line->addWidget(button);
            return button;
        };
        if (!advice.rows.empty()) {
            connect(add_button("adviceRows", tr("Select")), &QToolButton::clicked, this,
                    [this, rows = advice.rows] {
                        workspace_.select({rows, rows.size() > 1 ? "The advice's operators" : ""});
                    });
        }
        if (!advice.command.empty()) {
            QToolButton* copy = add_button("adviceCommand", tr("Copy command"));
            copy->setToolTip(plain_tooltip(qs("To " + advice.purpose + ":\n" + advice.command)));
            connect(copy, &QToolButton::clicked, this,
                    [text = qs(advice.command)] { QGuiApplication::clipboard()->setText(text); });
        }
        lines_->addWidget(line->parentWidget());
    }
    setVisible(!pairing.advice.empty());
}

}  // namespace opscope::views
