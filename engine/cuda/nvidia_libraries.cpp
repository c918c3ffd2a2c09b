#include "engine/cuda/nvidia_libraries.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "common/environment.h"

namespace opscope::gpu {
namespace {

using Folders = std::vector<std::filesystem::path>;

// A relative one would load code from wherever the command is run.
Folders absolute_folders(const std::string& list, char separator) {
    Folders folders;
    std::istringstream stream(list);
    for (std::string entry; std::getline(stream, entry, separator);) {
        if (entry.starts_with('/')) {
            folders.emplace_back(entry);
        }
    }
    return folders;
}

Folders folders_in(const std::filesystem::path& parent) {
    std::error_code absent;
    Folders folders{std::filesystem::directory_iterator(parent, absent), {}};
    std::ranges::sort(folders);
    return folders;
}

Folders toolkit_folders() {
    Folders roots =
        absolute_folders(environment("CUDA_HOME") + ':' + environment("CUDA_PATH"), ':');
    for (const auto& entry :
         absolute_folders(environment("LD_LIBRARY_PATH") + ':' + environment("PATH"), ':')) {
        roots.push_back(entry / "..");
    }
    for (const char* parent : {"/usr/local", "/opt"}) {
        std::ranges::copy_if(folders_in(parent), std::back_inserter(roots), [](const auto& root) {
            return root.filename().string().starts_with("cuda");
        });
    }
    Folders folders;
    for (const auto& root : roots) {
        folders.insert(folders.end(), {root / "lib64", root / "lib", root / "extras/CUPTI/lib64"});
    }
    return folders;
}

Folders ask_python_for_folders() {
    const std::unique_ptr<FILE, int (*)(FILE*)> python(
        // NOLINTNEXTLINE(bugprone-command-processor,cert-env33-c): a fixed command
        popen(R"(python3 -c 'import sys; print(*sys.path, sep="\n")' 2>/dev/null)", "re"), pclose);
    std::string lines;
    for (int letter = 0; python && (letter = std::fgetc(python.get())) != EOF;) {
        lines += static_cast<char>(letter);
    }
    Folders folders;
    for (const auto& packages : absolute_folders(lines, '\n')) {
        for (const auto& package : folders_in(packages / "nvidia")) {
            folders.push_back(package / "lib");
        }
    }
    return folders;
}

void* load_from(const Folders& folders, const std::string& name) {
    for (const auto& folder : folders) {
        if (void* library = dlopen((folder / name).c_str(), RTLD_NOW)) {
            return library;
        }
    }
    return nullptr;
}

}  // namespace

void* load_nvidia_library(const std::string& name) {
    void* library = dlopen(name.c_str(), RTLD_NOW);
    library = library != nullptr ? library : load_from(toolkit_folders(), name);
    if (library != nullptr) {
        return library;
    }
    static const Folders of_pip = ask_python_for_folders();
    return load_from(of_pip, name);
}

// A library that is already loaded serves every later one that asks for its name.
void* load_cuda_library(const std::string& path) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW)) {
        return library;
    }
    for (const char* name :
         {"libcudart.so.13", "libcublasLt.so.13", "libcublas.so.13", "libcudnn.so.9"}) {
        load_nvidia_library(name);
    }
    void* library = dlopen(path.c_str(), RTLD_NOW);
    if (library == nullptr) {
        throw std::runtime_error(
            std::string(dlerror()) +  // NOLINT(concurrency-mt-unsafe): glibc's is by thread
            "; install the CUDA Toolkit 13 and cuDNN 9, name their folder in CUDA_HOME, or run "
            "`pip install nvidia-cuda-runtime nvidia-cublas nvidia-cuda-cupti nvidia-cudnn-cu13`");
    }
    return library;
}

}  // namespace opscope::gpu
