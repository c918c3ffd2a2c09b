#include "views/window/start_page.h"

#include <QAbstractButton>
#include <QBoxLayout>
#include <QDir>
#include <QFileInfo>
#include <QLabel>
#include <QPainter>
#include <QPushButton>
#include <QScrollArea>

#include "views/plot/axes.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/window/icon.h"

namespace opscope::views {
namespace {

/// A name, with a line about it.
class Link : public QAbstractButton {
public:
    Link(const QString& name, const QString& about) : name_(name), about_(about) {
        setObjectName(name);
        setAccessibleName(name);
        setToolTip(plain_tooltip(about));
        setCursor(Qt::PointingHandCursor);
        setAttribute(Qt::WA_Hover);
        setFocusPolicy(Qt::TabFocus);
        setFixedHeight(2 * fontMetrics().height() + 18);
    }

protected:
    void paintEvent(QPaintEvent* /*event*/) override {
        QPainter painter(this);
        painter.setRenderHint(QPainter::Antialiasing);
        painter.setPen(hasFocus() ? theme().accent : theme().line);
        painter.setBrush(underMouse() ? theme().selection : theme().base);
        painter.drawRoundedRect(QRectF(rect()).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5);
        const QRectF line(12, 8, width() - 24, fontMetrics().height());
        draw_text(painter, line.translated(0, line.height() + 2), about_, theme().muted);
        QFont bold = font();
        bold.setBold(true);
        painter.setFont(bold);
        draw_text(painter, line, name_, theme().accent);
    }

private:
    QString name_;
    QString about_;
};

class DropZone : public QWidget {
protected:
    void paintEvent(QPaintEvent* /*event*/) override {
        QPainter painter(this);
        painter.setRenderHint(QPainter::Antialiasing);
        painter.setPen(QPen(blend(theme().line, theme().muted, 0.4), 1.5, Qt::DashLine));
        painter.setBrush(theme().base);
        painter.drawRoundedRect(QRectF(rect()).adjusted(1, 1, -1, -1), 8, 8);
    }
};

QVBoxLayout* add_column(QHBoxLayout& columns, const QString& title, int stretch) {
    auto* column = new QVBoxLayout;
    auto* entries = new QVBoxLayout;
    column->setSpacing(6);
    column->addWidget(heading_label("columnTitle", title));
    column->addLayout(entries);
    column->addStretch();
    columns.addLayout(column, stretch);
    return entries;
}

}  // namespace

StartPage::StartPage(const std::vector<Offer>& studies) {
    auto* logo = new QLabel;
    logo->setPixmap(application_icon().pixmap(56));
    auto* words = new QVBoxLayout;
    words->setSpacing(2);
    words->addWidget(heading_label("question", tr("Did this change make my model slower?"), 1.9));
    words->addWidget(hint_label(
        "promise", tr("In which operator, why, at what cost in accuracy, or is it just noise?")));
    auto* title = new QHBoxLayout;
    title->addWidget(logo);
    title->addLayout(words, 1);

    auto* columns = new QHBoxLayout;
    recent_ = add_column(*columns, tr("Recent profiles"), 2);
    QVBoxLayout* offers = add_column(*columns, tr("Run with nothing to download"), 3);
    auto* demo = new Link(
        "demo", tr("A small BERT four ways: int32 and int64 indices, signed and shifted int8"));
    connect(demo, &Link::clicked, this, &StartPage::demo_wanted);
    offers->addWidget(demo);
    for (const Offer& study : studies) {
        auto* link = new Link(study.name, study.about);
        connect(link, &Link::clicked, this,
                [this, name = study.name] { Q_EMIT study_wanted(name); });
        offers->addWidget(link);
    }

    auto* middle = new QWidget;
    middle->setMaximumWidth(150 * fontMetrics().averageCharWidth());
    auto* layout = new QVBoxLayout(middle);
    layout->setSpacing(22);
    layout->addStretch(2);
    layout->addLayout(title);
    layout->addWidget(make_drop_zone());
    layout->addLayout(columns);
    layout->addStretch(3);
    auto* centered = new QHBoxLayout(new QWidget);
    centered->addWidget(middle);
    auto* scroller = new QScrollArea;
    scroller->setFrameShape(QFrame::NoFrame);
    scroller->setWidgetResizable(true);
    scroller->setWidget(centered->parentWidget());
    (new QVBoxLayout(this))->addWidget(scroller);
    set_recent({});
}

QWidget* StartPage::make_drop_zone() {
    auto* record = named<QPushButton>("startRecord");
    record->setText(tr("Record a model…"));
    record->setProperty("primary", true);
    connect(record, &QPushButton::clicked, this, &StartPage::record_wanted);
    auto* open = named<QPushButton>("startOpen");
    open->setText(tr("  Open a profile or a trace…  "));
    connect(open, &QPushButton::clicked, this, &StartPage::open_wanted);
    auto* tune = named<QPushButton>("startTune");
    tune->setText(tr("  Tune a model…  "));
    connect(tune, &QPushButton::clicked, this, &StartPage::tune_wanted);
    auto* buttons = new QHBoxLayout;
    buttons->setSpacing(10);
    buttons->addStretch();
    for (QPushButton* button : {record, tune, open}) {
        button->setMinimumHeight(2 * fontMetrics().height());
        buttons->addWidget(button);
    }
    buttons->addStretch();
    QLabel* hint = hint_label("dropHint", tr("Drop a model, a language model's folder, a profile, "
                                             "a trace or a history here. Two are compared."));
    hint->setAlignment(Qt::AlignCenter);
    auto* zone = new DropZone;
    auto* layout = new QVBoxLayout(zone);
    layout->setContentsMargins(24, 26, 24, 26);
    layout->setSpacing(14);
    layout->addWidget(hint);
    layout->addLayout(buttons);
    return zone;
}

void StartPage::set_recent(const QStringList& paths) {
    while (const QLayoutItem* item = recent_->takeAt(0)) {
        item->widget()->hide();
        item->widget()->deleteLater();
        delete item;
    }
    for (const QString& path : paths) {
        QString folder = QFileInfo(path).path();
        if ((folder + "/").startsWith(QDir::homePath() + "/")) {
            folder.replace(0, QDir::homePath().size(), "~");
        }
        auto* link = new Link(QFileInfo(path).fileName(), folder);
        connect(link, &Link::clicked, this, [this, path] { Q_EMIT file_wanted(path); });
        recent_->addWidget(link);
    }
    if (paths.isEmpty()) {
        recent_->addWidget(
            hint_label("noRecent", tr("Those that you record or open will be listed here.")));
    }
}

}  // namespace opscope::views
