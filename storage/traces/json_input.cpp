#include "storage/traces/json_input.h"

#ifdef __SSE2__
#define RAPIDJSON_SSE2
#endif
#include <rapidjson/reader.h>

#include <vector>

#include "common/error.h"

namespace opscope::storage {
namespace {

constexpr int kDeepest = 256;
constexpr size_t kLargestRecord = size_t{64} << 20;
constexpr size_t kPadding = 32;

bool is_space(char letter) {
    return letter == ' ' || letter == '\n' || letter == '\r' || letter == '\t';
}

void check_depth(int depth) {
    require(depth <= kDeepest, "its JSON is nested more than {} deep, which no trace is", kDeepest);
}

// Keeps the known fields of a record and of its "args". The names of its methods are RapidJSON's.
class FieldCollector : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, FieldCollector> {
public:
    FieldCollector() {
        for (size_t i = 0; i < kFieldNames.size(); ++i) {
            buckets_[bucket_of(kFieldNames[i])].push_back(static_cast<Field>(i));
        }
    }

    void begin(const rapidjson::InsituStringStream& stream, const char* original, Fields& fields) {
        original_ = original;
        stream_ = &stream;
        fields_ = &fields;
        depth_ = 0;
        in_args_ = false;
        pending_.reset();
        fields.clear();
    }

    // NOLINTBEGIN(bugprone-derived-method-shadowing-base-method): the library dispatches statically
    bool Key(const char* text, rapidjson::SizeType length, bool /*copy*/) {
        const std::string_view key(text, length);
        if (depth_ == 1) {
            in_args_ = key == "args";
        } else if (depth_ > 2 || !in_args_) {
            return true;
        }
        pending_.reset();
        for (const Field field : buckets_[bucket_of(key)]) {
            if ((field >= Field::ArgName) == (depth_ == 2) &&
                kFieldNames[static_cast<size_t>(field)] == key) {
                pending_ = field;
                pending_depth_ = depth_;
            }
        }
        return true;
    }
    bool String(const char* text, rapidjson::SizeType length, bool /*copy*/) {
        return keep({text, length});
    }
    bool Bool(bool value) { return keep(value ? "true" : "false"); }
    bool StartObject() { return enter(); }
    bool StartArray() { return enter(); }
    bool EndObject(rapidjson::SizeType /*members*/) { return leave(); }
    bool EndArray(rapidjson::SizeType /*elements*/) { return leave(); }
    // NOLINTEND(bugprone-derived-method-shadowing-base-method)

private:
    static size_t bucket_of(std::string_view key) {
        return key.empty() ? 0 : (key.size() * 37 + key.front() * size_t{5} + key.back()) % 256;
    }

    [[nodiscard]] const char* position() const {
        return original_ + (stream_->src_ - stream_->head_);
    }
    [[nodiscard]] bool wanted() const { return pending_ && depth_ == pending_depth_; }

    bool keep(std::string_view value) {
        if (wanted()) {
            fields_->set(*pending_, value);
        }
        return true;
    }
    bool enter() {
        if (wanted()) {
            value_start_ = position() - 1;
        }
        check_depth(++depth_);
        return true;
    }
    bool leave() {
        --depth_;
        return !wanted() || keep({value_start_, position()});
    }

    std::array<std::vector<Field>, 256> buckets_;
    const rapidjson::InsituStringStream* stream_ = nullptr;
    const char* original_ = nullptr;
    Fields* fields_ = nullptr;
    std::optional<Field> pending_;
    const char* value_start_ = nullptr;
    int depth_ = 0;
    int pending_depth_ = 0;
    bool in_args_ = false;
};

}  // namespace

struct JsonInput::Parser {
    rapidjson::Reader reader;
    FieldCollector collector;
};

JsonInput::JsonInput(ByteSource& source) : source_(&source), parser_(std::make_unique<Parser>()) {}

JsonInput::~JsonInput() = default;

// Drops what has been passed, and reads until `wanted` bytes lie ahead. False if none were left.
bool JsonInput::extend(size_t wanted) {
    window_.resize(end_);
    window_.erase(0, at_);
    const size_t before = window_.size();
    for (std::string_view block; window_.size() < wanted && !(block = source_->next()).empty();) {
        window_ += block;
    }
    at_ = 0;
    end_ = window_.size();
    window_.append(kPadding, '\0');
    scratch_ = window_;
    return end_ > before;
}

std::optional<char> JsonInput::peek() {
    for (; at_ < end_ || extend(1); ++at_) {
        if (!is_space(window_[at_])) {
            return window_[at_];
        }
    }
    return std::nullopt;
}

bool JsonInput::take(char wanted) {
    const bool found = peek() == wanted;
    at_ += found ? 1 : 0;
    return found;
}

bool JsonInput::read(Fields& fields) {
    // Numbers stay text, because a double cannot hold a time since 1970 in nanoseconds.
    constexpr unsigned kFlags = rapidjson::kParseInsituFlag | rapidjson::kParseStopWhenDoneFlag |
                                rapidjson::kParseNumbersAsStringsFlag |
                                rapidjson::kParseNanAndInfFlag |
                                rapidjson::kParseTrailingCommasFlag;
    while (peek() == '{') {
        rapidjson::InsituStringStream stream(&scratch_[at_]);
        parser_->collector.begin(stream, &window_[at_], fields);
        if (!parser_->reader.Parse<kFlags>(stream, parser_->collector).IsError()) {
            at_ += stream.Tell();
            return true;
        }
        const size_t ahead = end_ - at_;
        const size_t reached = std::max(parser_->reader.GetErrorOffset(), stream.Tell()) + kPadding;
        window_.copy(&scratch_[at_], reached, at_);
        if (reached < ahead) {
            break;  // the fault is not the window's end
        }
        require(ahead < kLargestRecord, "holds a record of more than 64 MiB, which no trace does");
        if (!extend(2 * ahead)) {
            break;
        }
    }
    return false;
}

bool JsonInput::recover(Fields& fields, Field wanted) {
    while (peek()) {
        ++at_;
        while (read(fields)) {
            if (fields.has(wanted)) {
                return true;
            }
        }
    }
    return false;
}

std::string JsonInput::skip_value() {
    constexpr size_t kKept = size_t{64} << 10;
    std::string text;
    int depth = 0;
    bool quoted = false;
    bool escaped = false;
    for (peek(); at_ < end_ || extend(1); ++at_) {
        const char letter = window_[at_];
        if (quoted) {
            quoted = escaped || letter != '"';
            escaped = !escaped && letter == '\\';
        } else if (letter == '{' || letter == '[') {
            check_depth(++depth);
        } else if (depth == 0 && std::string_view(",:]}").find(letter) != std::string_view::npos) {
            break;
        } else {
            depth -= letter == '}' || letter == ']' ? 1 : 0;
            quoted = letter == '"';
        }
        if (text.size() < kKept) {
            text += letter;
        }
    }
    return text;
}

}  // namespace opscope::storage
