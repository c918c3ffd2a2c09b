#include "storage/traces/byte_source.h"

#include <zlib.h>

#include <cerrno>
#include <utility>

#include "common/error.h"

namespace opscope::storage {
namespace {

constexpr unsigned kBlockBytes = 1U << 20;
constexpr int64_t kMostBytes = int64_t{64} << 30;

// JSON starts with an ASCII character, so a zero byte beside it shows UTF-16 that has no mark.
const char* wide_encoding(std::string_view head) {
    if (head.size() < 4) {
        return nullptr;
    }
    if (head.starts_with("\xFF\xFE") || (head[0] != 0 && head[1] == 0 && head[3] == 0)) {
        return "UTF-16LE";
    }
    const bool big = head.starts_with("\xFE\xFF") || (head[0] == 0 && head[1] != 0 && head[2] == 0);
    return big ? "UTF-16BE" : nullptr;
}

}  // namespace

ByteSource::ByteSource(const fs::path& path, ImportProgress progress)
    : file_(gzopen(path.c_str(), "rbe"), gzclose),
      progress_(std::move(progress)),
      size_(static_cast<double>(fs::file_size(path))) {
    require(file_ != nullptr, "cannot be read: {}", system_error_text());
    compressed_ = gzdirect(file_.get()) == 0;
    ahead_ = std::async(std::launch::deferred, unpack, file_.get());
    read_block();
    if (const char* encoding = wide_encoding(block_)) {
        iconv_t decoder = iconv_open("UTF-8", encoding);
        require(reinterpret_cast<intptr_t>(decoder) != -1,
                "is UTF-16, which this system cannot convert; save it as UTF-8");
        decoder_ = decoder;
        decode_block();
    }
    if (block_.starts_with("\xEF\xBB\xBF")) {
        block_.erase(0, 3);
    }
}

ByteSource::~ByteSource() {
    if (decoder_ != nullptr) {
        iconv_close(decoder_);
    }
}

ByteSource::Block ByteSource::unpack(gzFile_s* file) {
    // In small reads, since zlib gives nothing of a read that meets damage.
    constexpr unsigned kReadBytes = 1U << 16;
    Block block{std::string(kBlockBytes, '\0')};
    size_t filled = 0;
    for (int count = 1; count > 0 && filled + kReadBytes <= kBlockBytes;) {
        count = gzread(file, &block.bytes[filled], kReadBytes);
        filled += std::max(count, 0);
    }
    int error = Z_OK;
    gzerror(file, &error);
    require(error != Z_ERRNO, "cannot be read: {}", system_error_text());
    block.bytes.resize(filled);
    block.file_offset = gzoffset(file);
    block.broken = error != Z_OK;
    return block;
}

void ByteSource::read_block() {
    Block block = ahead_.valid() && !broken_ ? ahead_.get() : Block{};
    broken_ = broken_ || block.broken;
    block_ = std::move(block.bytes);
    if (block_.size() == kBlockBytes) {
        ahead_ = std::async(std::launch::async, unpack, file_.get());
    }
    total_ += std::ssize(block_);
    require(total_ <= kMostBytes, "holds more than 64 GiB; trace a shorter time");
    if (progress_ && !block_.empty()) {
        progress_(static_cast<double>(block.file_offset) / size_);
    }
}

void ByteSource::decode_block() {
    undecoded_ += block_;
    block_.resize(2 * undecoded_.size());
    char* in = undecoded_.data();
    char* out = block_.data();
    size_t in_left = undecoded_.size();
    size_t out_left = block_.size();
    if (iconv(decoder_, &in, &in_left, &out, &out_left) == static_cast<size_t>(-1)) {
        broken_ = broken_ || errno == EILSEQ;  // otherwise a character goes on in the next block
    }
    undecoded_.erase(0, undecoded_.size() - in_left);
    block_.resize(block_.size() - out_left);
}

std::string_view ByteSource::next() {
    if (std::exchange(started_, true)) {
        read_block();
        if (decoder_ != nullptr) {
            decode_block();
        }
    }
    return block_;
}

}  // namespace opscope::storage
