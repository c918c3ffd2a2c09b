// The bytes of a trace, unpacked if it is gzipped.
#pragma once

#include <future>
#include <memory>
#include <string>

#include "common/files.h"
#include "storage/traces/import.h"

struct gzFile_s;  // NOLINT(readability-identifier-naming): the library's name

namespace opscope::storage {

class ByteSource {
public:
    ByteSource(const fs::path& path, ImportProgress progress);

    /// The first block, without any byte-order mark. It is valid until `next` is called.
    [[nodiscard]] std::string_view head() const { return block_; }
    /// The next block, starting with the first. Empty at the end.
    std::string_view next();

    [[nodiscard]] bool compressed() const { return compressed_; }
    /// Whether the end came early, because the compression is broken there.
    [[nodiscard]] bool broken() const { return broken_; }

private:
    struct Block {
        std::string bytes;
        int64_t file_offset = 0;
        bool broken = false;
    };

    static Block unpack(gzFile_s* file);
    void read_block();

    std::unique_ptr<gzFile_s, int (*)(gzFile_s*)> file_;
    std::future<Block> ahead_;  ///< the next block is unpacked while this one is parsed
    ImportProgress progress_;
    double size_;
    std::string block_;
    int64_t total_ = 0;
    bool compressed_ = false;
    bool started_ = false;
    bool broken_ = false;
};

}  // namespace opscope::storage
