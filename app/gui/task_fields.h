// The fields that several of the window's tasks ask for.
#pragma once

#include <QDir>

#include "common/error.h"
#include "common/text.h"
#include "views/record/task_dialog.h"
#include "views/style/text.h"

namespace opscope::gui {

using FieldKind = views::TaskField::Kind;

inline views::TaskField model_field(const QString& value) {
    return {"model",
            QObject::tr("Model"),
            FieldKind::InputFile,
            value,
            QObject::tr("A file, or zoo:NAME"),
            {{QObject::tr("Models"), "*.onnx *-symbol.json *.params"}}};
}

inline views::TaskField arrays_field(const char* key, const QString& title, const QString& value,
                                     const QString& hint) {
    return {key,   title, FieldKind::InputFile,
            value, hint,  {{QObject::tr("NumPy files"), "*.npy *.npz"}}};
}

inline views::TaskField profile_field(const char* name) {
    return {"output",
            QObject::tr("Save the profile as"),
            FieldKind::OutputFile,
            QDir::current().filePath(name),
            {},
            {{QObject::tr("Profile"), "opscope"}}};
}

inline views::TaskField seconds_field(const QString& title, double seconds) {
    return {"seconds", title, FieldKind::Text, QString::number(seconds)};
}

inline double seconds_of(const views::TaskValues& values) {
    const double seconds = parse_number(values.at("seconds")).value_or(0);
    require(seconds > 0, "the seconds must be a number above 0");
    return seconds;
}

/// The command's name and its model.
inline QStringList command_start(const char* name, const views::TaskValues& values) {
    require(!values.at("model").empty(), "choose a model");
    require(!values.at("output").empty(), "choose a file to save");
    const QString model = views::qs(values.at("model"));
    return {"opscope", name, model.startsWith('-') ? "./" + model : model};
}

/// Unless the value is empty.
inline void add_flag(QStringList& command, const QString& flag, const std::string& value) {
    if (!value.empty()) {
        command << flag << views::qs(value);
    }
}

}  // namespace opscope::gui
