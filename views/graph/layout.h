// Places boxes, frames and edges with Graphviz's dot, which runs as a child process.
#pragma once

#include <QPainterPath>
#include <QRectF>
#include <atomic>
#include <map>
#include <vector>

#include "profiler/analysis/modules.h"

namespace opscope::views {

struct GraphLayout {
    QSizeF size{0, 0};
    std::vector<QRectF> boxes;
    std::map<int, QRectF> frames;  ///< by module
    struct Edge {
        QPainterPath path;
        QPointF tip;  ///< the arrow's, beyond the end of the path
        QRectF bounds;
        int from = 0;  ///< positions among the boxes
        int to = 0;
    };
    std::vector<Edge> edges;
};

/// What OPSCOPE_DOT names, else the one found when Opscope was built, else the one on the PATH.
/// Empty if there is none.
QString find_dot();

/// dot is given only numbers and sizes, and never a name from a file.
/// Throws if dot fails, and stops it once `dropped` is set.
GraphLayout lay_out(const QString& dot, const std::vector<profiler::Module>& tree,
                    const profiler::FoldedGraph& graph, const std::vector<QSizeF>& sizes,
                    const std::atomic<bool>& dropped);

}  // namespace opscope::views
