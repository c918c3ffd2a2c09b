// What a profile keeps of its study: which cases make a table, and which builds it compares.
#pragma once

#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace opscope::profiler {

struct TableOutline {
    std::string title;
    std::string note;
    std::vector<int> cases;
    std::vector<std::array<std::string, 2>> pairs;  ///< a baseline and a candidate
    std::string op;              ///< if not empty, only the operators of this type are compared
    bool rank = false;           ///< whether the rows are sorted by ratio
    std::vector<double> epochs;  ///< for each case, the samples of an epoch, or 0
};

struct StudyOutline {
    std::string title;
    std::string about;
    std::vector<TableOutline> tables;
};

// NOLINTBEGIN: the library's macros
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TableOutline, title, note, cases, pairs, op, rank,
                                                epochs)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(StudyOutline, title, about, tables)
// NOLINTEND

}  // namespace opscope::profiler
