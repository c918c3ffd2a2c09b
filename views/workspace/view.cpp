#include "views/workspace/view.h"

#include <QBoxLayout>
#include <QLabel>

#include "views/style/text.h"

namespace opscope::views {

View::View(Workspace& workspace)
    : workspace_(workspace),
      job_(workspace.jobs()),
      content_(new QVBoxLayout(new QWidget)),
      message_(named<QWidget>("message")),
      title_(heading_label("messageTitle", {}, 1.2)),
      advice_(hint_label("messageAdvice")) {
    auto* words = new QVBoxLayout(message_);
    words->setContentsMargins(40, 0, 40, 40);
    words->addStretch();
    for (QLabel* label : {title_, advice_}) {
        label->setAlignment(Qt::AlignCenter);
        words->addWidget(label);
    }
    words->addStretch();
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    content_->setContentsMargins({});
    layout->addWidget(content_->parentWidget());
    layout->addWidget(message_);
    message_->hide();

    connect(&workspace, &Workspace::pairing_changed, this, [this] {
        if (pairing_ != workspace_.pairing()) {
            job_.drop();
        }
        catch_up();
    });
    connect(&workspace, &Workspace::selection_changed, this, [this] {
        selection_pending_ = true;
        catch_up();
    });
}

void View::catch_up() {
    if (!isVisible() || !workspace_.pairing()) {
        return;
    }
    if (pairing_ != workspace_.pairing()) {
        // Hidden first, since its plots point into the pair that is let go.
        content_->parentWidget()->hide();
        message_->hide();
        pairing_ = workspace_.pairing();
        show_pairing();
    } else if (selection_pending_ && !content_->parentWidget()->isHidden()) {
        selection_pending_ = false;
        show_selection();
    }
}

void View::prepare(Prepare work) {
    job_.start(
        [this, work = std::move(work), pairing = pairing_](const auto&) -> Job::Show {
            return [this, show = work(pairing)] {
                message_->hide();
                show();
                if (message_->isHidden()) {
                    show_content();
                }
            };
        },
        [this](const std::exception_ptr& failure) { show_failure(failure); });
}

void View::show_content() {
    message_->hide();
    const bool appears = content_->parentWidget()->isHidden();
    content_->parentWidget()->show();
    layout()->activate();
    // A user who is stepping through a list of builds keeps the keyboard.
    if (const QWidget* focus = window()->focusWidget();
        appears && isVisible() && focusProxy() != nullptr &&
        (focus == nullptr || !focus->inherits("QComboBox"))) {
        setFocus();
    }
    selection_pending_ = false;
    show_selection();
}

void View::show_message(const QString& title, const QString& advice) {
    title_->setText(title);
    advice_->setText(advice);
    content_->parentWidget()->hide();
    message_->show();
}

void View::show_failure(const std::exception_ptr& failure) {
    show_message(tr("This view cannot be drawn"), message_of(failure));
}

void View::showEvent(QShowEvent* /*event*/) {
    catch_up();
}

}  // namespace opscope::views
