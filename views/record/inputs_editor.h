// The inputs that a model declares, with a field for each size that it leaves open.
#pragma once

#include <QWidget>
#include <map>

#include "profiler/launch/model_inputs.h"
#include "views/workspace/jobs.h"

class QFormLayout;
class QLineEdit;

namespace opscope::views {

class Notes;

class InputsEditor : public QWidget {
    Q_OBJECT

public:
    InputsEditor();

    /// Reads the model in a worker. Sizes that were typed stay, where it has the same names.
    void inspect(const QString& model);
    /// Ends a reading that would disturb a recording.
    void stop() { job_.drop(); }

    /// As `--dim` and `--shape` take them.
    [[nodiscard]] QStringList dims() const { return filled(dims_); }
    [[nodiscard]] QStringList shapes() const { return filled(shapes_); }

Q_SIGNALS:
    void changed();

private:
    using Fields = std::vector<std::pair<QString, QLineEdit*>>;

    static QStringList filled(const Fields& fields);
    void show_inputs(const std::vector<profiler::DeclaredInput>& inputs, const QString& otherwise);
    void add_field(Fields& fields, const QString& name, const QString& placeholder);

    Jobs jobs_;
    Job job_{jobs_};
    Notes* declared_;
    QFormLayout* form_;
    Fields dims_;
    Fields shapes_;
    std::map<QString, QString> typed_;
};

}  // namespace opscope::views
