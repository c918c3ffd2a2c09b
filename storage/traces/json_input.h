// A window that moves over a JSON text of any length. The caller walks the outer arrays and
// objects, which may be cut short, and RapidJSON parses each record.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "storage/traces/byte_source.h"
#include "storage/traces/json_fields.h"

namespace opscope::storage {

class JsonInput {
public:
    explicit JsonInput(ByteSource& source);
    JsonInput(const JsonInput&) = delete;
    JsonInput& operator=(const JsonInput&) = delete;
    ~JsonInput();

    /// The next character that is not white space, or nothing at the end.
    std::optional<char> peek();
    /// Passes the character, if it is the next.
    bool take(char wanted);

    /// Reads an object, whose fields last until the next call of any method. If there is none here,
    /// or it is not valid, nothing is passed.
    bool read(Fields& fields);
    /// Passes what could not be read, and reads the next object that has the field `wanted`.
    bool recover(Fields& fields, Field wanted);
    /// Passes any value, and gives the first 64 KiB of its text.
    std::string skip_value();

private:
    struct Parser;

    bool extend(size_t wanted);

    ByteSource* source_;
    std::unique_ptr<Parser> parser_;
    std::string window_;   ///< zeros follow the text, since the parser reads whole vectors
    std::string scratch_;  ///< a copy, in which the parser decodes strings where they are
    size_t at_ = 0;
    size_t end_ = 0;
};

}  // namespace opscope::storage
