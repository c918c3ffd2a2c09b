// A page of the window. It does no work for a pair of builds until it is shown.
#pragma once

#include <QWidget>

#include "views/workspace/workspace.h"

class QLabel;
class QVBoxLayout;

namespace opscope::views {

class View : public QWidget {
    Q_OBJECT

public:
    explicit View(Workspace& workspace);

protected:
    using Prepare = std::function<Job::Show(const std::shared_ptr<const Pairing>&)>;

    /// The pair has changed. The view stays blank until it calls `show_content` or `show_message`.
    virtual void show_pairing() = 0;
    /// Also called by `show_content`.
    virtual void show_selection() {}

    /// Runs `work` off the interface thread; then what it returns, and `show_content`, on it.
    void prepare(Prepare work);
    void show_content();
    /// In place of the content: why there is nothing to show, and how to get something.
    void show_message(const QString& title, const QString& advice);
    void show_failure(const std::exception_ptr& failure);

    [[nodiscard]] Workspace& workspace() const { return workspace_; }
    /// The one that the content shows, which it may point into.
    [[nodiscard]] const std::shared_ptr<const Pairing>& pairing() const { return pairing_; }
    [[nodiscard]] QVBoxLayout* content() const { return content_; }

    void showEvent(QShowEvent* event) override;

private:
    void catch_up();

    Workspace& workspace_;
    std::shared_ptr<const Pairing> pairing_;
    Job job_;
    QVBoxLayout* content_;
    QWidget* message_;
    QLabel* title_;
    QLabel* advice_;
    bool selection_pending_ = false;
};

}  // namespace opscope::views
