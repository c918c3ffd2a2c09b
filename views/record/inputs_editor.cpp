#include "views/record/inputs_editor.h"

#include <QFormLayout>
#include <QLabel>
#include <QLineEdit>

#include "profiler/request/runtimes.h"
#include "views/style/text.h"
#include "views/widgets/notes.h"

namespace opscope::views {
namespace {

constexpr size_t kMostFields = 6;

QString line_of(const profiler::DeclaredInput& input) {
    QStringList sizes;
    for (const profiler::DeclaredAxis& axis :
         input.axes.value_or(std::vector<profiler::DeclaredAxis>{})) {
        const QString open = axis.name.empty() ? "?" : qs(axis.name);
        sizes << (axis.size ? QString::number(*axis.size) : open);
    }
    const QString shape = sizes.isEmpty() ? QObject::tr("scalar") : sizes.join(" × ");
    return qs(input.name + ": " + input.dtype + ", ") +
           (input.axes ? shape : QObject::tr("any shape"));
}

}  // namespace

InputsEditor::InputsEditor() : declared_(new Notes("declaredInputs", 4)), form_(new QFormLayout) {
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(0, 3, 0, 0);
    layout->addWidget(declared_);
    layout->addLayout(form_);
}

void InputsEditor::inspect(const QString& model) {
    job_.drop();
    if (model.isEmpty()) {
        return show_inputs({}, tr("Choose a model to see them."));
    }
    // Reading such a model would run its author's code, and choosing a file must not.
    if (profiler::is_program(model.toStdString())) {
        return show_inputs({}, tr("The model brings its own."));
    }
    show_inputs({}, tr("Reading the model…"));
    job_.start(
        [this, path = model.toStdString()](const std::atomic<bool>& dropped) -> Job::Show {
            return [this, inputs = profiler::inspect_model(path, dropped)] {
                show_inputs(inputs, tr("The model has none."));
            };
        },
        [this](const std::exception_ptr& failure) { show_inputs({}, "⚠ " + message_of(failure)); });
}

QStringList InputsEditor::filled(const Fields& fields) {
    QStringList values;
    for (const auto& [name, field] : fields) {
        if (const QString text = field->text().remove(' ').replace("×", "x"); !text.isEmpty()) {
            values << name + "=" + text;
        }
    }
    return values;
}

void InputsEditor::show_inputs(const std::vector<profiler::DeclaredInput>& inputs,
                               const QString& otherwise) {
    dims_.clear();
    shapes_.clear();
    while (form_->rowCount() > 0) {
        form_->removeRow(0);
    }
    QStringList lines;
    for (const profiler::DeclaredInput& input : inputs) {
        lines << line_of(input);
        bool needs_shape = !input.axes;
        for (size_t i = 0; input.axes && i < input.axes->size(); ++i) {
            const profiler::DeclaredAxis& axis = (*input.axes)[i];
            if (!axis.size && (i == 0 || !axis.name.empty())) {
                add_field(dims_, axis.name.empty() ? "batch" : qs(axis.name),
                          tr("A size, or several for a sweep: 1,8,32"));
            }
            needs_shape = needs_shape || (!axis.size && axis.name.empty() && i > 0);
        }
        if (needs_shape) {
            add_field(shapes_, qs(input.name), tr("Its shape, as 1x3x224x224"));
        }
    }
    declared_->set_lines(lines.isEmpty() ? QStringList{otherwise} : lines);
    Q_EMIT changed();
}

void InputsEditor::add_field(Fields& fields, const QString& name, const QString& placeholder) {
    if (fields.size() == kMostFields ||
        std::ranges::count(fields, name, &Fields::value_type::first) > 0) {
        return;
    }
    auto* field = new QLineEdit(typed_[name]);
    field->setObjectName("size:" + name);
    field->setPlaceholderText(placeholder);
    connect(field, &QLineEdit::textEdited, this, [this, name](const QString& text) {
        typed_[name] = text;
        Q_EMIT changed();
    });
    QLabel* label = plain_label("sizeName", fontMetrics().elidedText(name, Qt::ElideMiddle, 220));
    label->setWordWrap(false);
    label->setMinimumWidth(0);
    form_->addRow(label, field);
    fields.emplace_back(name, field);
}

}  // namespace opscope::views
