// Asks for the few settings of a command such as `tune`, shows its command line, and runs it.
#pragma once

#include <QDialog>
#include <map>

#include "views/record/record_dialog.h"

class QFormLayout;
class QLineEdit;

namespace opscope::views {

struct TaskField {
    enum class Kind : uint8_t { Text, InputFile, OutputFile, Choice };

    const char* key = "";  ///< also its widget's name
    QString title;
    Kind kind = Kind::Text;
    QString value;
    QString hint;  ///< shown while it is empty
    /// Each choice's words and value, or for a file its filter.
    std::vector<std::pair<QString, QString>> options;
};

/// By key, without surrounding spaces.
using TaskValues = std::map<std::string, std::string>;

struct Task {
    QStringList command;
    profiler::RecordRequest request;
    RecordDialog::Runner runner;
};

class TaskDialog : public QDialog {
public:
    /// Throws `InputError` for a value that is not valid.
    using Plan = std::function<Task(const TaskValues&)>;

    TaskDialog(const QString& title, const QString& about, std::vector<TaskField> fields, Plan plan,
               QWidget* parent);

    /// Called with the task's output, and with the request that made it.
    std::function<void(const QString& path, const profiler::RecordRequest&)> on_done;

private:
    void add_field(QFormLayout& form, const TaskField& field);
    [[nodiscard]] TaskValues values() const;
    void check();
    void confirm();
    void run(Task task);

    std::vector<TaskField> fields_;
    Plan plan_;
    QPlainTextEdit* command_;
    Notes* mistake_;
    QPushButton* start_;
};

}  // namespace opscope::views
