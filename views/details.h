// Everything known about the selected operator, with the two builds side by side.
#pragma once

#include <QWidget>
#include <vector>

#include "profiler/analysis/comparison.h"

class QLabel;
class QTableWidget;

namespace opscope::views {

class Details : public QWidget {
    Q_OBJECT

public:
    explicit Details(QWidget* parent = nullptr);

    /// `sides` is the baseline, and the candidate if there is one.
    void show_row(const profiler::OperatorRow& row, const std::vector<profiler::Side>& sides);
    void clear();

private:
    QLabel* title_;
    QLabel* summary_;
    QTableWidget* facts_;
};

}  // namespace opscope::views
