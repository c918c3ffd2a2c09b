#include "storage/traces/byte_source.h"

#include <zlib.h>

#include <utility>

#include "common/error.h"

namespace opscope::storage {
namespace {

constexpr unsigned kBlockBytes = 1U << 20;
constexpr int64_t kMostBytes = int64_t{64} << 30;

}  // namespace

ByteSource::ByteSource(const fs::path& path, ImportProgress progress)
    : file_(gzopen(path.c_str(), "rbe"), gzclose),
      progress_(std::move(progress)),
      size_(static_cast<double>(fs::file_size(path))) {
    require(file_ != nullptr, "cannot be read: {}", system_error_text());
    compressed_ = gzdirect(file_.get()) == 0;
    ahead_ = std::async(std::launch::deferred, unpack, file_.get());
    read_block();
    if (block_.starts_with("\xEF\xBB\xBF")) {
        block_.erase(0, 3);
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

std::string_view ByteSource::next() {
    if (std::exchange(started_, true)) {
        read_block();
    }
    return block_;
}

}  // namespace opscope::storage
