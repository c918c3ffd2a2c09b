#include "views/timeline/pane_painter.h"

#include <QPainter>
#include <cmath>
#include <numeric>

#include "views/plot/axes.h"
#include "views/style/text.h"
#include "views/style/theme.h"

namespace opscope::views {
namespace {

constexpr double kNarrow = 4;
constexpr double kFoot = 4;

// With as many decimals as tell one tick from the next.
QString tick_label(double ns, double step, double end) {
    std::pair unit(1e3, " µs");
    if (end >= 1e6) {
        unit = end >= 1e9 ? std::pair(1e9, " s") : std::pair(1e6, " ms");
    }
    const int decimals =
        std::max(0, static_cast<int>(std::ceil(-std::log10(step / unit.first) - 1e-9)));
    return QString::number(ns / unit.first, 'f', decimals) + unit.second;
}

void outline(QPainter& painter, const QRectF& box) {
    const QColor& color = theme().text;
    painter.fillRect(QRectF(box.left(), box.top(), box.width(), 2), color);
    painter.fillRect(QRectF(box.left(), box.bottom() - 2, box.width(), 2), color);
    if (box.width() >= 2 * kNarrow) {
        painter.fillRect(QRectF(box.left(), box.top(), 1, box.height()), color);
        painter.fillRect(QRectF(box.right() - 1, box.top(), 1, box.height()), color);
    }
}

// Whether the row is slower or faster in this build than in the other.
std::optional<QColor> foot_color(const SideEvents& events, int position) {
    const profiler::Comparison& comparison = events.pairing->comparison;
    const profiler::OperatorRow& row = comparison.rows[position];
    if (!profiler::is_finding(comparison, row)) {
        return std::nullopt;
    }
    const bool is_baseline = &events.side == events.pairing->sides.data();
    return (row.change_ms() > 0) == is_baseline ? theme().faster : theme().slower;
}

/// Colours for each column of pixels, which are painted in one go. A lane may have a slice in
/// every column, and a call for each would take most of a frame.
class Columns {
public:
    explicit Columns(const QRectF& area)
        : area_(area),
          image_(std::max(qRound(area.width()), 1), 1, QImage::Format_ARGB32_Premultiplied) {
        image_.fill(0);
        pixels_ = {reinterpret_cast<QRgb*>(image_.bits()), static_cast<size_t>(image_.width())};
    }

    void fill(double left, double right, QRgb color) {
        const auto first = static_cast<size_t>(std::max(left - area_.left(), 0.0));
        const auto last = static_cast<size_t>(std::max(right - area_.left(), 0.0));
        for (size_t x = first; x < std::min(std::max(last, first + 1), pixels_.size()); ++x) {
            pixels_[x] = color;
            used_ = true;
        }
    }

    void paint(QPainter& painter, double top, double height) const {
        if (used_) {
            painter.drawImage(QRectF(area_.left(), top, image_.width(), height), image_);
        }
    }

private:
    QRectF area_;
    QImage image_;
    std::span<QRgb> pixels_;
    bool used_ = false;
};

}  // namespace

const QStaticText& Labels::shaped(const QPainter& painter, const std::string& text, int width) {
    QStaticText& known = texts_[{&text, width}];
    if (known.text().isNull()) {
        const QString whole = qs(std::string_view(text).substr(0, 300)).simplified();
        known.setTextFormat(Qt::PlainText);
        known.setText(width == 0 ? whole + ""
                                 : painter.fontMetrics().elidedText(whole, Qt::ElideRight, width));
        known.prepare({}, painter.font());
    }
    return known;
}

void Labels::draw(QPainter& painter, const QRectF& box, const std::string& text) {
    const double room = box.width() - 4;
    if (room < 24) {
        return;
    }
    if (texts_.size() > 50'000) {
        texts_.clear();
    }
    const QStaticText* label = &shaped(painter, text, 0);
    if (label->size().width() > room) {  // in a few sizes only, so that zooming finds them again
        label = &shaped(painter, text,
                        static_cast<int>(std::exp2(std::floor(2 * std::log2(room)) / 2)));
    }
    if (label->text().size() < 4 && label->text().endsWith("…")) {
        return;
    }
    const QPointF corner =
        box.center() - QPointF(label->size().width(), label->size().height()) / 2;
    painter.drawStaticText(corner.toPoint(), *label);
}

QRectF PanePainter::box_of(Span span, const QRectF& band) const {
    const double left = std::floor(std::max(axis.x_of(span.start), band.left() - kNarrow));
    const double right = std::floor(std::min(axis.x_of(span.end), band.right() + kNarrow));
    return {left, band.top(), std::max(right - left, 1.0), band.height() - 1};
}

void PanePainter::ruler(const QRectF& area, double bottom) const {
    const QFontMetricsF metrics(painter.font());
    const double widest =
        metrics.horizontalAdvance(tick_label(axis.end(), axis.span() / 20, axis.end()));
    const double step = round_step(axis.pixel_ns() * (widest + 36));
    const double first = std::ceil(axis.start() / step);
    for (int i = 0; i < 200 && (first + i) * step <= axis.end(); ++i) {
        const double time = (first + i) * step;
        const double x = std::floor(axis.x_of(time));
        painter.fillRect(QRectF(x, area.top(), 1, bottom - area.top()),
                         blend(theme().base, theme().line, 0.55));
        if (const QString label = tick_label(time, step, axis.end());
            x + 4 + metrics.horizontalAdvance(label) < area.right()) {
            draw_text(painter, {x + 4, area.top(), 2 * widest, area.height()}, label,
                      theme().muted);
        }
    }
}

void PanePainter::legend(const SideEvents& events, const QRectF& area) const {
    std::vector<std::pair<QString, QColor>> entries;
    entries.reserve(events.types.size() + 3);
    for (const std::string& type : events.types) {
        entries.emplace_back(qs(type), theme().types[entries.size()]);
    }
    entries.emplace_back(QObject::tr("other"), theme().types[kOtherShade]);
    const size_t types = entries.size();
    if (!events.pairing->alone() && events.is_recording()) {
        entries.emplace_back(QObject::tr("slower here"), theme().slower);
        entries.emplace_back(QObject::tr("faster here"), theme().faster);
    }
    constexpr double kSwatch = 10;
    constexpr double kGap = 28;
    const QFontMetricsF metrics(painter.font());
    // The longest names are cut until all fit.
    double longest = area.width();
    const auto room_for = [&](const QString& name) {
        return std::min(metrics.horizontalAdvance(name) + 2, longest);
    };
    const auto add_entry = [&](double sum, const auto& entry) {
        return sum + room_for(entry.first) + kGap;
    };
    while (longest > kGap &&
           std::accumulate(entries.begin(), entries.end(), 0.0, add_entry) > area.width()) {
        longest *= 0.9;
    }
    double x = area.left();
    for (size_t i = 0; i < entries.size() && types > 1; ++i) {
        const auto& [name, color] = entries[i];
        const double height = i < types ? kSwatch : kFoot;
        const QRectF text(x + kSwatch + 4, area.top(), room_for(name), area.height());
        painter.fillRect(QRectF(x, area.center().y() - height / 2, kSwatch, height), color);
        draw_text(painter, text, name, theme().muted);
        x += text.width() + kGap;
    }
}

void PanePainter::caption(const Pane& pane, size_t side) const {
    painter.setRenderHint(QPainter::Antialiasing);
    draw_dot(painter, {pane.caption.left() + 7, pane.caption.center().y()}, 4.5,
             theme().sides[side], false);
    painter.setRenderHint(QPainter::Antialiasing, false);
    draw_text(painter, pane.caption.adjusted(18, 0, 0, 0),
              qs(pane.run->events->side.label) + ": " + pane.run->caption, theme().text);
}

void PanePainter::lane(const Pane& pane, const Band& band) const {
    const auto found = pane.slices.find(band.index);
    if (found == pane.slices.end()) {
        return;
    }
    const SideEvents& events = *pane.run->events;
    const Theme& colors = theme();
    const QColor dimmed = blend(colors.base, colors.line, 0.5);
    const bool has_feet = !events.pairing->alone() && events.is_recording();
    // A sliver needs more contrast than a box with a label in it.
    std::array<QRgb, std::tuple_size_v<decltype(Theme::types)>> strong{};
    std::ranges::transform(colors.types, strong.begin(), [&](const QColor& color) {
        return blend(color, colors.text, 0.2).rgb();
    });
    Columns bodies(band.area);
    Columns feet(band.area);
    Columns marks(band.area);
    painter.setPen(colors.text);
    for (const storage::Slice& slice : found->second) {
        const Span span =
            pane.run->span_of(slice.extent.begin_ns, slice.extent.end_ns - slice.extent.begin_ns);
        if (span.end < axis.start() || span.start > axis.end() || !pane.shows(band, slice)) {
            continue;
        }
        const SideEvents::Look& look = events.looks[slice.name];
        const bool dim = !pane.matching.empty() && !pane.matching[slice.name];
        const QColor& color = dim ? dimmed : colors.types[look.shade];
        const bool selected = workspace.selection().contains(look.row);
        QRectF box = box_of(span, band.area);
        if (box.width() < kNarrow) {
            bodies.fill(box.left(), box.right(), dim ? dimmed.rgb() : strong[look.shade]);
        } else {
            box.adjust(0, 0, -1, 0);
            painter.fillRect(box, color);
            labels.draw(painter, box & band.area, events.label_of(slice.name));
        }
        if (selected && box.width() >= 2 * kNarrow) {
            outline(painter, box);
        } else if (selected) {
            marks.fill(box.left(), box.right(), colors.text.rgb());
        }
        if (has_feet && look.row >= 0 && !dim) {
            if (const std::optional<QColor> foot = foot_color(events, look.row)) {
                feet.fill(box.left(), box.right(), foot->rgb());
            }
        }
    }
    bodies.paint(painter, band.area.top(), band.area.height() - 1);
    const bool mirrored = pane.caption.top() > pane.area.top();
    feet.paint(painter, mirrored ? band.area.top() : band.area.bottom() - 1 - kFoot, kFoot);
    marks.paint(painter, mirrored ? band.area.bottom() - 3 : band.area.top(), 2);
}

void PanePainter::modules(const Pane& pane, const Band& band) const {
    for (const ModuleSpan& module : pane.run->modules[band.index]) {
        const QRectF box = box_of(module.span, band.area).adjusted(0, 0, -1, 0);
        if (module.span.end < axis.start() || module.span.start > axis.end() || box.width() < 1) {
            continue;
        }
        painter.fillRect(box, blend(theme().base, theme().line, 0.7));
        painter.setPen(theme().text);
        labels.draw(painter, box & band.area, module.selection.name);
        if (module.selection.rows == workspace.selection().rows && !module.selection.rows.empty()) {
            outline(painter, box);
        }
        plot.add_mark({box & pane.area,
                       [&module] {
                           return module.name + "\n" +
                                  time_text((module.span.end - module.span.start) / 1e6);
                       },
                       [&shared = workspace, &module] { shared.select(module.selection); }});
    }
}

void PanePainter::memory(const Pane& pane, const Band& band, size_t side, double most_bytes) const {
    const QRectF area = band.area.adjusted(0, 6, 0, -4);
    const QColor color = blend(theme().base, theme().sides[side], 0.3);
    for (const MemorySpan& step : pane.run->memory) {
        if (step.span.end >= axis.start() && step.span.start <= axis.end()) {
            QRectF column = box_of(step.span, area);
            plot.add_mark({column & pane.area, [&step] {
                               return QObject::tr("%1 in live tensors").arg(bytes_text(step.bytes));
                           }});
            column.setTop(std::floor(column.bottom() - column.height() * step.bytes / most_bytes));
            painter.fillRect(column, color);
            painter.fillRect(QRectF(column.left(), column.top(), column.width(), 1),
                             theme().sides[side]);
        }
    }
    draw_text(painter, pane.caption,
              QObject::tr("live tensors: up to %1").arg(bytes_text(pane.run->peak_bytes)),
              theme().muted, Qt::AlignRight);
}

void PanePainter::pane(const Pane& pane, size_t side, double most_bytes) const {
    caption(pane, side);
    painter.save();
    painter.setClipRect((pane.area | pane.caption).toAlignedRect());
    for (const Band& band : pane.bands) {
        if (band.kind == Band::Kind::Memory) {
            memory(pane, band, side, most_bytes);
        }
    }
    painter.setClipRect(pane.area.toAlignedRect());
    for (const Band& band : pane.bands) {
        if (band.kind == Band::Kind::Lane) {
            lane(pane, band);
        } else if (band.kind == Band::Kind::Modules) {
            modules(pane, band);
        } else if (band.kind == Band::Kind::Track) {
            painter.fillRect(band.area.adjusted(0, 2, 0, -1), theme().window);
            const QString title = qs(pane.timeline().tracks()[band.index].title());
            draw_text(painter, band.area.adjusted(4, 1, 0, 0),
                      pane.folded.contains(band.index)
                          ? QObject::tr("▸ %1: its operators; click for all calls").arg(title)
                          : "▾ " + title,
                      theme().muted);
        }
    }
    painter.restore();
    if (const double share = pane.area.height() / pane.content_height; share < 1) {
        painter.fillRect(QRectF(pane.area.right() + 3, pane.area.top() + pane.scroll * share, 4,
                                std::max(pane.area.height() * share, 8.0)),
                         translucent(theme().muted, 0.6));
    }
}

void PanePainter::connectors(const Pane& upper, const Pane& lower, double top,
                             double bottom) const {
    const std::vector<profiler::OperatorRow>& rows = upper.run->events->pairing->comparison.rows;
    painter.save();
    painter.setClipRect(QRectF(upper.area.left(), top, upper.area.width(), bottom - top));
    painter.setRenderHint(QPainter::Antialiasing);
    painter.setPen(Qt::NoPen);
    for (const auto& [row, above] : upper.run->rows) {
        const auto found = lower.run->rows.find(row);
        if (found == lower.run->rows.end()) {
            continue;
        }
        const Span& below = found->second;
        const bool selected = workspace.selection().contains(row);
        const double widest =
            std::max(above.end - above.start, below.end - below.start) / axis.pixel_ns();
        const auto shows = [&](Span span) {
            return span.end > axis.start() && span.start < axis.end();
        };
        if ((!shows(above) && !shows(below)) ||
            (!selected && (widest < 2 || !upper.run->events->is_recording()))) {
            continue;
        }
        const profiler::Verdict verdict =
            profiler::tone_of(upper.run->events->pairing->comparison, rows[row]);
        const double opacity = profiler::is_change(verdict) ? 0.16 : 0.08;
        painter.setBrush(translucent(verdict_color(verdict), selected ? 0.4 : opacity));
        const auto right_of = [&](Span span) {
            return std::max(axis.x_of(span.end) - 1, axis.x_of(span.start) + 1);
        };
        painter.drawPolygon(QPolygonF({{axis.x_of(above.start), top},
                                       {right_of(above), top},
                                       {right_of(below), bottom},
                                       {axis.x_of(below.start), bottom}}));
    }
    painter.restore();
}

}  // namespace opscope::views
