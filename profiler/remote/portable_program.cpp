#include "profiler/remote/portable_program.h"

#include <algorithm>
#include <array>
#include <map>

#include "common/child.h"
#include "common/same_file.h"
#include "common/text.h"
#include "engine/cuda/gpu.h"

namespace opscope::profiler {
namespace {

using Libraries = std::map<std::string, fs::path>;  // by the names that they are asked for

// All but glibc's own, which must be those of the host's loader.
Libraries libraries_of(const fs::path& program, const std::atomic<bool>& cancel) {
    constexpr auto kGlibc =
        std::to_array<std::string_view>({"ld-", "libc.", "libm.", "libmvec.", "libdl.",
                                         "libpthread.", "librt.", "libresolv.", "libutil."});
    Libraries libraries;
    const Finished listed = run_to_end({.command = {"ldd", program.string()}}, cancel);
    for (const std::string& line : split(listed.output, "\n")) {
        const size_t arrow = line.find(" => /");
        const size_t end = line.rfind(" (0x");
        const std::string name(trim(line.substr(0, arrow)));
        if (arrow != std::string::npos && end != std::string::npos &&
            std::ranges::none_of(kGlibc, [&](auto start) { return name.starts_with(start); })) {
            libraries[name] = fs::canonical(line.substr(arrow + 4, end - arrow - 4));
        }
    }
    return libraries;
}

// A library of conda-forge's may ask for a neighbour by its whole path. This writes the neighbour's
// name over such a path, and gives whether there was one.
bool forget_paths(std::string& bytes, const fs::path& folder, const Libraries& libraries) {
    const std::string start = '\0' + (folder / "lib").string();
    bool has_changed = false;
    for (size_t at = 0; (at = bytes.find(start, at)) != std::string::npos; ++at) {
        const std::string path = &bytes[at + 1];
        for (const auto& [name, file] : libraries) {
            if (name.size() < path.size() && is_same_file(path, file)) {
                bytes.replace(at + 1, name.size() + 1, name + '\0');
                has_changed = true;
            }
        }
    }
    return has_changed;
}

}  // namespace

fs::path pack_program(const fs::path& program, const fs::path& scratch,
                      const std::atomic<bool>& cancel) {
    const fs::path tree = scratch / "opscope";
    fs::create_directories(tree / "bin");
    fs::create_directories(tree / "lib");
    fs::create_symlink(program, tree / "bin/opscope");
    if (const fs::path cuda = engine::cuda_library_path(); fs::exists(cuda)) {
        fs::create_symlink(cuda, tree / "lib/libopscope-cuda.so");
    }
    const Libraries libraries = libraries_of(program, cancel);
    for (const auto& [name, file] : libraries) {
        if (std::string bytes = read_file(file);
            forget_paths(bytes, file.parent_path(), libraries)) {
            write_file(tree / "lib" / name, bytes, /*force=*/false);
        } else {
            fs::create_symlink(file, tree / "lib" / name);
        }
    }
    fs::path archive = scratch / "opscope.tar";
    const Finished packed = run_to_end(
        {.command = {"tar", "-chf", archive.filename(), "opscope"}, .folder = scratch}, cancel);
    if (packed.status != 0) {
        throw std::runtime_error("cannot pack Opscope for the host: " + last_lines(packed.errors));
    }
    return archive;
}

}  // namespace opscope::profiler
