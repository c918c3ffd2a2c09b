// Reading users' files with errors that name the cause, and writing without harming any.
#pragma once

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

namespace opscope {

namespace fs = std::filesystem;

/// Opens a regular, non-empty file for binary reading.
std::ifstream open_for_reading(const fs::path& path);
std::string read_file(const fs::path& path);

/// What a file's first bytes suggest, such as "a zip archive"; empty when they suggest nothing.
std::string apparent_kind(const fs::path& path);

/// XXH3 of 128 bits, as 32 hex digits: what `xxhsum -H2` prints.
std::string content_hash(const fs::path& path);
std::string text_hash(std::string_view text);

/// Throws unless `path` is free, or is a file and `force` is set.
void require_replaceable(const fs::path& path, bool force);

/// FILE.partial, where the replacement of a file is written.
fs::path partial_path(const fs::path& target);

/// A file being written. A new one is written in place; a replacement is written to
/// FILE.partial, which takes the old file's place only in `finish`.
class OutputFile {
public:
    OutputFile(fs::path target, bool force);
    OutputFile(const OutputFile&) = delete;
    OutputFile& operator=(const OutputFile&) = delete;
    /// Removes what was written, unless `keep` or `finish` was called. So does a signal that ends
    /// the process.
    ~OutputFile();

    [[nodiscard]] const fs::path& path() const { return path_; }
    void keep();
    void finish();

private:
    fs::path target_;
    fs::path path_;
    bool kept_ = false;
};

void write_file(const fs::path& path, std::string_view content, bool force);

/// A private folder that is removed, with its content, at the end of its scope, or when a signal
/// ends the process.
class TemporaryFolder {
public:
    TemporaryFolder();
    TemporaryFolder(const TemporaryFolder&) = delete;
    TemporaryFolder& operator=(const TemporaryFolder&) = delete;
    ~TemporaryFolder();

    [[nodiscard]] const fs::path& path() const { return path_; }

private:
    fs::path path_;
};

/// "cannot DOING in TMPDIR", with the cause in `errno` and the remedy.
[[noreturn]] void fail_in_temporary_folder(std::string_view doing);

/// The path of a program that is installed beside the running one.
fs::path sibling_program(std::string_view name);

/// The system's words for the current `errno`.
std::string system_error_text();

}  // namespace opscope
