// What shows while no profile is open: the ways to get one.
#pragma once

#include <QWidget>

class QVBoxLayout;

namespace opscope::views {

class StartPage : public QWidget {
    Q_OBJECT

public:
    struct Offer {
        QString name;
        QString about;
    };

    explicit StartPage(const std::vector<Offer>& studies);

    /// The latest first.
    void set_recent(const QStringList& paths);

Q_SIGNALS:
    void record_wanted();
    void tune_wanted();
    void open_wanted();
    void demo_wanted();
    void study_wanted(const QString& name);
    void file_wanted(const QString& path);

private:
    QWidget* make_drop_zone();

    QVBoxLayout* recent_;
};

}  // namespace opscope::views
