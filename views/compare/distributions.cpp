#include "views/compare/distributions.h"

#include <QPainter>
#include <cmath>

#include "views/plot/axes.h"
#include "views/style/text.h"
#include "views/style/theme.h"

namespace opscope::views {
namespace {

constexpr int kBins = 48;

struct Spread {
    QString label;
    std::optional<double> typical_ms;  // as the tables and the cards have it
    std::vector<double> ms;            // sorted
    std::array<double, kBins> heights{};

    [[nodiscard]] double at(double q) const {
        const double place = q * static_cast<double>(ms.size() - 1);
        return std::lerp(ms[static_cast<size_t>(place)], ms[static_cast<size_t>(std::ceil(place))],
                         place - std::floor(place));
    }
};

std::vector<double> times_of(const storage::Build& build, const std::vector<int>* operators) {
    std::vector<double> ms;
    const profiler::Measure measure =
        operators == nullptr ? profiler::Measure() : profiler::operators_of(*operators);
    for (const storage::Trial& trial : build.trials) {
        for (const storage::Burst& burst : trial.bursts) {
            if (operators == nullptr && profiler::is_counted(build, burst)) {
                std::ranges::transform(burst.latency_ns, std::back_inserter(ms),
                                       [](int64_t ns) { return static_cast<double>(ns) / 1e6; });
            } else if (operators != nullptr && !operators->empty() && burst.profiled) {
                ms.push_back(*measure(burst) / 1e6);
            }
        }
    }
    std::ranges::sort(ms);
    return ms;
}

// What lies beyond the axis is counted in its last bin.
void fill_bins(Spread& spread, const Axis& axis) {
    for (const double ms : spread.ms) {
        ++spread.heights[static_cast<size_t>(std::clamp(axis.share_of(ms), 0.0, 0.999) * kBins)];
    }
    const double tallest = std::max(std::ranges::max(spread.heights), 1.0);
    for (double& height : spread.heights) {
        height /= tallest;
    }
}

void draw_spread(QPainter& painter, const Frame& frame, const Spread& spread, const QRectF& band,
                 const QColor& color) {
    const double floor = band.bottom() - 9;
    const double each = band.width() / kBins;
    for (int bin = 0; bin < kBins; ++bin) {
        if (spread.heights[bin] > 0) {
            const double height = std::max(spread.heights[bin] * (floor - band.top() - 2), 1.5);
            painter.fillRect(QRectF(band.left() + bin * each, floor - height, each - 0.7, height),
                             translucent(color, 0.75));
        }
    }
    const auto x_of = [&](double q) {
        return std::min(frame.at(spread.at(q), 0).x(), band.right());
    };
    painter.fillRect(QRectF(x_of(0.05), floor + 4, x_of(0.95) - x_of(0.05), 1), color);
    painter.fillRect(QRectF(x_of(0.25), floor + 2.5, x_of(0.75) - x_of(0.25), 4), color);
    const double typical = frame.at(spread.typical_ms.value_or(spread.at(0.5)), 0).x();
    painter.fillRect(QRectF(typical - 1, floor + 1, 2, 7), theme().text);
}

}  // namespace

Plot::Draw distributions_drawing(const Pairing& pairing, const profiler::OperatorRow* row) {
    std::vector<Spread> spreads;
    Axis axis{.format = time_tick};
    for (size_t side = 0; side < pairing.sides.size(); ++side) {
        const Spread& spread = spreads.emplace_back(
            Spread{qs(pairing.sides[side].label),
                   row == nullptr ? time_on(pairing.comparison, side) : time_on(*row, side),
                   times_of(pairing.sides[side].build(),
                            row == nullptr ? nullptr : &operators_on(*row, side))});
        if (!spread.ms.empty()) {
            axis.extent.include(spread.ms.front());
            axis.extent.include(spread.typical_ms.value_or(NAN));
            axis.extent.include(std::min(spread.at(0.98), 2 * spread.at(0.9) - spread.ms.front()));
        }
    }
    if (axis.extent.empty()) {
        return [](QPainter& painter, const QRectF& bounds, Plot&) {
            draw_empty(painter, bounds, QObject::tr("There is no timed run."));
        };
    }
    axis.pad(0.08);
    axis.extent.low = std::max(axis.extent.low, 0.0);
    for (Spread& spread : spreads) {
        fill_bins(spread, axis);
    }
    return [spreads = std::move(spreads), axis, unit = row == nullptr ? "run" : "burst"](
               QPainter& painter, const QRectF& bounds, Plot& plot) {
        std::vector<LegendEntry> legend;
        for (const Spread& spread : spreads) {
            legend.push_back({spread.label + " " + time_text(spread.typical_ms),
                              theme().sides[legend.size()], LegendEntry::Mark::Dot});
        }
        const Frame frame(painter, bounds, {}, legend, axis, {});
        QRectF band = frame.area();
        band.setHeight(band.height() / static_cast<double>(spreads.size()));
        for (size_t side = 0; side < spreads.size(); ++side) {
            if (const Spread& spread = spreads[side]; !spread.ms.empty()) {
                draw_spread(painter, frame, spread, band, theme().sides[side]);
                plot.add_mark({band, [&spread, unit] {
                                   return QObject::tr(
                                              "%1, %2\nleast %3\nquartiles %4 and %5\nmost %6")
                                       .arg(spread.label, counted(spread.ms.size(), unit),
                                            time_text(spread.at(0)), time_text(spread.at(0.25)),
                                            time_text(spread.at(0.75)), time_text(spread.at(1)));
                               }});
            }
            band.translate(0, band.height());
        }
    };
}

}  // namespace opscope::views
