// The builds to record, from a preset or key by key. Each is a line as `--build` takes it.
#pragma once

#include <QWidget>
#include <vector>

class QComboBox;
class QLineEdit;
class QVBoxLayout;

namespace opscope::views {

struct BuildKey {
    QString name;
    QStringList choices;  ///< none if the value is free
};

/// The line with this key set, in place of any earlier value.
QString with_key(const QString& line, const QString& key, QString value);

class BuildEditor : public QWidget {
    Q_OBJECT

public:
    explicit BuildEditor(std::vector<BuildKey> keys);

    [[nodiscard]] QStringList builds() const;
    void compare_with_model(const QString& path);
    /// Changes the first preset for the second or back, since a calibrated build cannot generate.
    void suit_work(bool generates);

Q_SIGNALS:
    void changed();

private:
    void apply_preset();
    void set_builds(const QStringList& lines);
    void add_row(const QString& line);
    void set_key(QLineEdit* field, const QString& key, const QString& value);
    void edited();

    std::vector<BuildKey> keys_;
    QComboBox* preset_;
    QVBoxLayout* rows_;
    std::vector<QLineEdit*> fields_;
};

}  // namespace opscope::views
