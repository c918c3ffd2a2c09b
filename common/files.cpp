#include "common/files.h"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <array>
#include <cerrno>
#include <memory>
#include <system_error>
#include <vector>

#include "common/error.h"
#include "common/recorder_lock.h"
#include "common/signals.h"

namespace opscope {
namespace {

std::string hex_digits(XXH128_hash_t hash) {
    return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

// SQLite keeps this beside a file that it writes.
fs::path journal_of(const fs::path& path) {
    return path.string() + "-journal";
}

}  // namespace

std::string system_error_text() {
    return std::generic_category().message(errno);
}

std::ifstream open_for_reading(const fs::path& path) {
    std::error_code error;
    const fs::file_status status = fs::status(path, error);
    require(status.type() != fs::file_type::not_found, "{}: no such file; check the path",
            path.string());
    require(!error, "{}: cannot be read: {}", path.string(), error.message());
    require(!fs::is_directory(status), "{}: is a folder; name a file", path.string());
    require(fs::is_regular_file(status), "{}: is not a regular file", path.string());
    require(fs::file_size(path) > 0, "{}: the file is empty; copy or create it again",
            path.string());
    std::ifstream file(path, std::ios::binary);
    require(file.is_open(), "{}: cannot be read: {}", path.string(), system_error_text());
    return file;
}

std::string read_file(const fs::path& path) {
    std::ifstream file = open_for_reading(path);
    std::string content(fs::file_size(path), '\0');
    file.read(content.data(), std::ssize(content));
    require(file.good(), "{}: cannot be read: {}", path.string(), system_error_text());
    return content;
}

std::string apparent_kind(const fs::path& path) {
    using namespace std::string_view_literals;
    constexpr auto kSignatures = std::to_array<std::pair<std::string_view, std::string_view>>({
        {"version https://git-lfs", "a Git LFS pointer (run `git lfs pull`)"},
        {"SQLite format 3", "an SQLite database"},
        {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or an .npz file"},
        {"\x80\x02", "a Python pickle, such as a PyTorch checkpoint"},
        {"\x80\x04", "a Python pickle, such as a PyTorch checkpoint"},
        {"\x93NUMPY", "a NumPy array"},
        {"\x89HDF", "an HDF5 file, such as a Keras model"},
        {"\x89PNG", "a PNG image"},
        {"\xff\xd8\xff", "a JPEG image"},
        {"\x1f\x8b", "a gzip archive"},
        {"GGUF", "a GGUF model"},
        {"<", "HTML or XML"},
        {"{", "JSON"},
        {"[", "JSON"},
    });
    std::string head(64, '\0');
    std::ifstream file = open_for_reading(path);
    file.read(head.data(), std::ssize(head));
    head.resize(static_cast<size_t>(file.gcount()));
    if (head.find("\0\0\0{\""sv) == 5) {
        return "a safetensors file, which holds weights but no graph";
    }
    for (const auto& [signature, kind] : kSignatures) {
        if (head.starts_with(signature)) {
            return std::string(kind);
        }
    }
    return {};
}

std::string content_hash(const fs::path& path) {
    std::ifstream file = open_for_reading(path);
    std::vector<char> block(size_t{1} << 20);
    const std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state(XXH3_createState(),
                                                                         XXH3_freeState);
    if (XXH3_128bits_reset(state.get()) != XXH_OK) {
        throw std::bad_alloc();
    }
    while (file.read(block.data(), std::ssize(block)).gcount() > 0) {
        XXH3_128bits_update(state.get(), block.data(), file.gcount());
    }
    require(!file.bad(), "{}: cannot be read: {}", path.string(), system_error_text());
    return hex_digits(XXH3_128bits_digest(state.get()));
}

std::string text_hash(std::string_view text) {
    return hex_digits(XXH3_128bits(text.data(), text.size()));
}

void require_replaceable(const fs::path& path, bool force) {
    std::error_code ignored;
    if (!fs::exists(fs::symlink_status(path, ignored))) {
        return;
    }
    require(fs::is_regular_file(path, ignored), "{}: exists and is not a file; choose another name",
            path.string());
    require_no_recorder(path);
    require(force, "{}: already exists; choose another name, or pass --force to replace it",
            path.string());
}

fs::path partial_path(const fs::path& target) {
    return target.string() + ".partial";
}

OutputFile::OutputFile(fs::path target, bool force) : target_(std::move(target)), path_(target_) {
    require_replaceable(target_, force);
    if (std::error_code ignored; fs::exists(target_, ignored)) {
        path_ = partial_path(target_);
    }
    Litter litter;
    const int descriptor = open(path_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
    if (descriptor < 0) {
        require(errno != EEXIST,
                "{}: already exists; another command is writing it or was cut short, so move or "
                "remove it",
                path_.string());
        reject("{}: cannot be created: {}", path_.string(), system_error_text());
    }
    close(descriptor);
    litter.add(path_);
    if (std::error_code ignored; !fs::exists(fs::symlink_status(journal_of(path_), ignored))) {
        litter.add(journal_of(path_));
    }
}

OutputFile::~OutputFile() {
    if (!kept_) {
        Litter litter;
        std::error_code ignored;
        fs::remove(path_, ignored);
        litter.drop(path_);
        litter.drop(journal_of(path_));
    }
}

void OutputFile::keep() {
    Litter litter;
    litter.drop(path_);
    litter.drop(journal_of(path_));
    kept_ = true;
}

void OutputFile::finish() {
    keep();
    if (path_ != target_) {
        fs::rename(path_, target_);
        path_ = target_;
    }
}

void write_file(const fs::path& path, std::string_view content, bool force) {
    OutputFile output(path, force);
    // It is empty already, and ext4 would answer a truncation by writing the file out at once.
    std::ofstream file(output.path(), std::ios::binary | std::ios::app);
    file << content;
    file.close();
    if (!file) {
        throw std::runtime_error(
            fmt::format("{}: cannot be written: {}", path.string(), system_error_text()));
    }
    output.finish();
}

TemporaryFolder::TemporaryFolder() {
    std::string pattern = (fs::absolute(fs::temp_directory_path()) / "opscope-XXXXXX").string();
    Litter litter;
    if (mkdtemp(pattern.data()) == nullptr) {
        throw std::runtime_error(
            fmt::format("cannot create a folder like {}: {}; set TMPDIR to a writable folder",
                        pattern, system_error_text()));
    }
    path_ = pattern;
    litter.add(path_);
}

TemporaryFolder::~TemporaryFolder() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
    Litter().drop(path_);
}

void fail_in_temporary_folder(std::string_view doing) {
    const std::string cause = system_error_text();
    throw std::runtime_error(fmt::format("cannot {} in {}: {}; set TMPDIR to a folder with room",
                                         doing, fs::temp_directory_path().string(), cause));
}

fs::path sibling_program(std::string_view name) {
    return fs::read_symlink("/proc/self/exe").parent_path() / name;
}

}  // namespace opscope
