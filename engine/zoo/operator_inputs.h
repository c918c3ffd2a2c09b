// The names and the roles of operators' inputs, which a user of `op:TYPE` needs and a file does
// not.
#pragma once

#include <string>
#include <vector>

namespace opscope::engine {

struct InputSlot {
    enum class Role : char {
        Data = ' ',
        Weights = '*',    ///< constant
        Channels = '@',   ///< constant, and unless a shape is given, one for each channel
        Columns = '$',    ///< likewise, along the last axis
        Inferred = '~',   ///< constant, in the shape that an MXNet operator finds for it
        Integers = '#',   ///< i64
        Integer = '.',    ///< an i64 scalar
        Reals = '%',      ///< an f32 list
        Condition = '?',  ///< boolean
        LikeData = '=',   ///< unless a shape is given, like the input named `data`
    };
    std::string name;
    Role role = Role::Data;
};

struct Signature {
    std::vector<InputSlot> inputs;  ///< empty for an operator whose inputs are all plain data
    int outputs = 1;
};

/// By the name of a row of the operator table.
Signature signature_of(std::string_view op);

}  // namespace opscope::engine
