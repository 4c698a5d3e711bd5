#pragma once

// An image of flat arrays: their raw bytes, as a list of sections. Only the code that made an image
// can read it.

#include <cstddef>
#include <functional>
#include <span>
#include <type_traits>
#include <vector>

#include "base/buffer.h"

namespace millrace::inline base {

// The sections of an image, as they were at one moment. Their owner is paused only while it adds
// them, so it leaves the large ones to be copied later.
class ImageCapture {
 public:
  // Fills `out` with the section's bytes from `offset` on.
  using Fill = std::function<void(size_t offset, std::span<char> out)>;
  struct Section {
    size_t bytes = 0;
    ByteBuffer copy;
    Fill fill;  // Null if the bytes are in `copy`.
  };
  // Each call of a Fill but its last asks for this many bytes.
  static constexpr size_t kPieceBytes = 256 << 10;

  template <typename Array>
  void Copy(const Array& array) {
    Section& section = sections_.emplace_back();
    section.bytes = array.size() * sizeof(*array.data());
    section.copy.append({reinterpret_cast<const char*>(array.data()), section.bytes});
  }
  template <typename T>
  void CopyValue(const T& value) {
    static_assert(std::is_trivially_copyable_v<T>);
    Copy(std::span(&value, 1));
  }
  void CopyLater(size_t bytes, Fill fill) { sections_.push_back({bytes, {}, std::move(fill)}); }
  // For an array that must outlive the capture, and whose present elements never change.
  template <typename Array>
  void CopyPrefixLater(const Array& array) {
    const std::string_view bytes(reinterpret_cast<const char*>(array.data()), array.bytes());
    CopyLater(bytes.size(), [bytes](size_t offset, std::span<char> out) {
      bytes.copy(out.data(), out.size(), offset);
    });
  }

  const std::vector<Section>& sections() const { return sections_; }

 private:
  std::vector<Section> sections_;
};

// Gives the sections of an image, in order. After an error ok() is false, and what was read must
// not be used.
class ImageReader {
 public:
  virtual ~ImageReader() = default;

  // Returns the size of the next section.
  virtual size_t StartSection() = 0;
  // `out` has that size.
  virtual void ReadSection(std::span<char> out) = 0;
  virtual bool ok() const = 0;

  // For a ReservedArray that is no longer than the section.
  template <typename Array>
  void Read(Array& array) {
    array.GrowTo(StartSection() / sizeof(*array.data()));
    ReadSection({reinterpret_cast<char*>(array.data()), array.bytes()});
  }
  template <typename T>
  void ReadValue(T& value) {
    StartSection();
    ReadSection({reinterpret_cast<char*>(&value), sizeof(value)});
  }
};

}  // namespace millrace::inline base
