#include "views/record/build_editor.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QPushButton>
#include <QRegularExpression>
#include <QToolButton>

#include "views/style/text.h"
#include "views/widgets/dialogs.h"
#include "views/widgets/panes.h"

namespace opscope::views {
namespace {

struct Preset {
    const char* title;
    const char* baseline;
    std::string_view candidate;
};

constexpr std::string_view kOtherModel = "new:model=";

constexpr auto kPresets = std::to_array<Preset>({
    {"f32 against int8", "f32:default", "int8:quant=shifted"},
    {"f32 against int4 weights", "f32:default", "int4:quant=int4"},
    {"Signed against shifted int8", "signed:quant=signed", "shifted:quant=shifted"},
    {"int32 against int64 indices", "int32:index=32", "int64:index=64"},
    {"Fused against unfused", "fused:fusion=on", "unfused:fusion=off"},
    {"Two model files", "old:default", kOtherModel},
    {"A build against itself, to see the noise", "first:default", "second:default"},
});

}  // namespace

QString with_key(const QString& line, const QString& key, QString value) {
    static const QRegularExpression kName(R"(^\s*[\w.-]+\s*:)");
    static const QRegularExpression kBetweenPairs(R"((?<!\\),(?=\s*[\w.-]+\s*=))");
    const QString name = kName.match(line).captured();
    QStringList pairs = line.mid(name.size()).split(kBetweenPairs, Qt::SkipEmptyParts);
    pairs.removeIf([&](const QString& pair) {
        const QString word = pair.section('=', 0, 0).trimmed().toLower();
        return word == key || word == "default" || word.isEmpty();
    });
    return name + (pairs << key + "=" + value.replace(",", "\\,")).join(',');
}

BuildEditor::BuildEditor(std::vector<BuildKey> keys)
    : keys_(std::move(keys)),
      preset_(combo_box("preset", tr("A common comparison"), 60)),
      rows_(new QVBoxLayout) {
    for (const Preset& preset : kPresets) {
        preset_->addItem(preset.title);
    }
    preset_->setPlaceholderText(tr("Your own"));
    auto* add = named<QPushButton>("addBuild");
    add->setText(tr("Add a build"));
    add->setAutoDefault(false);
    auto* top = new QHBoxLayout;
    top->addWidget(preset_);
    top->addStretch();
    top->addWidget(add);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins({});
    layout->addLayout(top);
    layout->addLayout(rows_);
    connect(preset_, &QComboBox::activated, this, &BuildEditor::apply_preset);
    connect(add, &QPushButton::clicked, this, [this] {
        set_builds(builds() << QString("build%1:default").arg(fields_.size() + 1));
        edited();
    });
    apply_preset();
}

QStringList BuildEditor::builds() const {
    QStringList lines;
    for (const QLineEdit* field : fields_) {
        lines << (field->text().trimmed().isEmpty() ? "default" : field->text().trimmed());
    }
    return lines;
}

void BuildEditor::compare_with_model(const QString& path) {
    const auto* const preset = std::ranges::find(kPresets, kOtherModel, &Preset::candidate);
    preset_->setCurrentIndex(static_cast<int>(preset - kPresets.begin()));
    set_builds({preset->baseline, with_key(qs(preset->candidate), "model", path)});
}

void BuildEditor::suit_work(bool generates) {
    if (preset_->currentIndex() == (generates ? 0 : 1)) {
        preset_->setCurrentIndex(generates ? 1 : 0);
        apply_preset();
    }
}

void BuildEditor::apply_preset() {
    const Preset& preset = kPresets[preset_->currentIndex()];
    set_builds({preset.baseline, qs(preset.candidate)});
    if (preset.candidate == kOtherModel) {
        ask_what_to_open(this, tr("The other model"), model_filter(), false,
                         [this](const QStringList& paths) { compare_with_model(paths.front()); });
    }
}

void BuildEditor::set_builds(const QStringList& lines) {
    for (const QLineEdit* field : std::exchange(fields_, {})) {
        field->parentWidget()->hide();
        field->parentWidget()->deleteLater();
    }
    for (const QString& line : lines) {
        add_row(line);
    }
    Q_EMIT changed();
}

void BuildEditor::add_row(const QString& line) {
    const auto position = static_cast<qsizetype>(fields_.size());
    auto* field = new QLineEdit(line);
    field->setObjectName(QString("build%1").arg(position + 1));
    field->setToolTip(tr("NAME:key=value,key=value"));
    fields_.push_back(field);
    connect(field, &QLineEdit::textEdited, this, &BuildEditor::edited);

    auto* set = new QPushButton(tr("Set a key"));
    set->setObjectName(field->objectName() + "Keys");
    set->setAutoDefault(false);
    set->setMenu(new QMenu(set));
    for (const BuildKey& key : keys_) {
        QMenu* menu = key.choices.isEmpty() ? set->menu() : set->menu()->addMenu(key.name);
        for (const QString& value : key.choices.isEmpty() ? QStringList{""} : key.choices) {
            menu->addAction(value.isEmpty() ? key.name + "…" : value, this,
                            [this, field, name = key.name, value] { set_key(field, name, value); });
        }
    }
    auto* remove = new QToolButton;
    remove->setObjectName(field->objectName() + "Remove");
    remove->setText("✕");
    remove->setToolTip(tr("Remove this build"));
    remove->setAutoRaise(true);
    connect(remove, &QToolButton::clicked, this, [this, position] {
        QStringList lines = builds();
        lines.removeAt(position);
        set_builds(lines.isEmpty() ? QStringList{"default"} : lines);
        edited();
    });
    QLabel* role = hint_label("role", position == 0 ? tr("baseline") : tr("candidate"));
    role->setFixedWidth(fontMetrics().horizontalAdvance(tr("candidate")) + 6);
    auto* row = new QHBoxLayout(new QWidget);
    row->setContentsMargins({});
    row->addWidget(role);
    row->addWidget(field, 1);
    row->addWidget(set);
    row->addWidget(remove);
    rows_->addWidget(row->parentWidget());
}

void BuildEditor::set_key(QLineEdit* field, const QString& key, const QString& value) {
    field->setText(with_key(field->text(), key, value));
    field->setFocus();
    edited();
    if (key == "model" && value.isEmpty()) {
        ask_what_to_open(
            field, tr("The build's own model"), model_filter(), false,
            [this, field](const QStringList& paths) { set_key(field, "model", paths.front()); });
    }
}

void BuildEditor::edited() {
    preset_->setCurrentIndex(-1);
    Q_EMIT changed();
}

}  // namespace opscope::views
