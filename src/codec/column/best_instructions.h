#pragma once

// The program is built for any x86-64 CPU. Plain loops over a column run far faster with AVX2 and
// the instructions that came with it, which count and shift bits in one cycle.

namespace millrace::codec {

#if defined(__x86_64__) && defined(__OPTIMIZE__)

template <typename Work>
[[gnu::target("avx2,bmi,bmi2,lzcnt,popcnt"), gnu::flatten]] auto RunWithAvx2(Work work) {
  return work();
}

// Compiles `work` a second time, with all that it calls, and runs the copy that suits this CPU.
// Both give the same result. Mark the caller noinline if other such work calls it.
template <typename Work>
auto WithBestInstructions(Work work) {
  // Each CPU that has these has the others.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) return RunWithAvx2(work);
  return work();
}

#else

template <typename Work>
auto WithBestInstructions(Work work) {
  return work();
}

#endif

}  // namespace millrace::codec
