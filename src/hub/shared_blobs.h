#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

// huggingface_hub keeps one copy of a large file for all repositories that have it:
//
//     blobs/AB/HASH                        the content, where AB starts the hash
//     blobs/AB/HASH.refs                   lists the links to it, and may be out of date
//     blobs/AB/HASH.lock                   held while it is linked to or deleted
//     models--OWNER--NAME/blobs/ETAG       a link to the content. Data sets and spaces have such links too
namespace dunnock::hub {

/// Where a link leads, without following any further link. Nothing if it is no link.
std::optional<std::filesystem::path> link_target(const std::filesystem::path& link);

/// The shared content that a repository's blob stands for, if any.
std::optional<std::filesystem::path> shared_content(const std::filesystem::path& blob);

/// Deletes shared content unless a repository may still use it, and returns the bytes that this freed.
std::uint64_t free_if_unused(const std::filesystem::path& content);

}  // namespace dunnock::hub
