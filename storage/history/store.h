// The history's file, which many processes may add to at once. Nothing in it is trusted.
#pragma once

#include "common/files.h"
#include "storage/history/history.h"

namespace opscope::storage {

inline constexpr int kHistoryVersion = 1;

/// Whether the file says that it is one. It may still be damaged.
bool is_history(const fs::path& path);

/// Creates the file if there is none. Once this returns, the entry is on the disk. It takes the
/// place of one with the same commit and profile. `profile` is a file to keep with it, or empty.
void add_to_history(const fs::path& path, const HistoryEntry& entry, const fs::path& profile);

/// Gives the number of entries that the commit had.
int remove_from_history(const fs::path& path, const std::string& commit);

/// In the order of adding. Each figure is finite, and each measurement starts with its time.
std::vector<HistoryEntry> read_history(const fs::path& path);

/// The bytes of the profile that was kept with an entry.
std::string profile_in_history(const fs::path& path, const HistoryEntry& entry);

}  // namespace opscope::storage
