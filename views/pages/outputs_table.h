// How far each of a model's outputs lies from a reference's.
#pragma once

#include "views/table/table_model.h"

namespace opscope::views {

/// A row for each output of each side that has errors against the reference, the worst first.
TableData outputs_table(const Pairing& pairing, const std::string& reference);

/// A line for each such side: its worst output, and its scores.
QStringList output_lines(const Pairing& pairing, const std::string& reference);

}  // namespace opscope::views
