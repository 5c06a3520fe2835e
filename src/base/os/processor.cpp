// Asks the processor and the operating system which kernel sets they can run.

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "base/isa.h"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__APPLE__)
#include <sys/sysctl.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace dunnock::base {
namespace {

[[maybe_unused]] bool has_bits(std::uint64_t word, std::initializer_list<int> bits) {
  for (const int bit : bits) {
    if (((word >> bit) & 1) == 0) return false;
  }
  return true;
}

#if defined(__x86_64__)

struct Leaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

/// All zeros where the processor lacks the leaf.
Leaf cpuid(unsigned number, unsigned subleaf) {
  Leaf leaf;
  __get_cpuid_count(number, subleaf, &leaf.eax, &leaf.ebx, &leaf.ecx, &leaf.edx);
  return leaf;
}

/// Which registers the operating system saves when it switches threads.
std::uint32_t saved_registers() {
  std::uint32_t low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

void add_vector_sets(std::vector<Isa>& sets) {
  enum Bit { fma = 12, osxsave = 27, avx = 28, f16c = 29 };
  enum ExtendedBit { bmi1 = 3, avx2 = 5, bmi2 = 8, avx512f = 16, avx512dq = 17, avx512bw = 30, avx512vl = 31 };
  enum VnniBit { avx_vnni = 4, avx512_vnni = 11 };
  enum RegisterBit { xmm = 1, ymm = 2, opmask = 5, zmm_upper_halves = 6, zmm_upper_sixteen = 7 };

  if (!has_bits(cpuid(1, 0).ecx, {fma, osxsave, avx, f16c}) || !has_bits(saved_registers(), {xmm, ymm})) return;
  const Leaf extended = cpuid(7, 0);
  if (!has_bits(extended.ebx, {bmi1, avx2, bmi2})) return;
  sets.push_back(Isa::avx2);
  if (basic_kernels) return;
  if (extended.eax >= 1 && has_bits(cpuid(7, 1).eax, {avx_vnni})) sets.push_back(Isa::avx2_vnni);
  if (has_bits(extended.ebx, {avx512f, avx512dq, avx512bw, avx512vl}) && has_bits(extended.ecx, {avx512_vnni}) &&
      has_bits(saved_registers(), {opmask, zmm_upper_halves, zmm_upper_sixteen})) {
    sets.push_back(Isa::avx512);
  }
}

#elif defined(__aarch64__) && defined(__APPLE__)

void add_vector_sets(std::vector<Isa>& sets) {
  if (!basic_kernels) sets.push_back(Isa::neon_base);
  sets.push_back(Isa::neon);  // Every Mac with an Arm processor has the dot product.
  int i8mm = 0;
  std::size_t size = sizeof i8mm;
  sysctlbyname("hw.optional.arm.FEAT_I8MM", &i8mm, &size, nullptr, 0);
  if (i8mm != 0 && !basic_kernels) sets.push_back(Isa::neon_i8mm);
}

#elif defined(__aarch64__) && defined(__linux__)

void add_vector_sets(std::vector<Isa>& sets) {
  enum Bit { dot_product = 20, i8mm = 13 };  // Older C libraries have no names for these.
  if (!basic_kernels) sets.push_back(Isa::neon_base);
  if (!has_bits(getauxval(AT_HWCAP), {dot_product})) return;
  sets.push_back(Isa::neon);
  if (has_bits(getauxval(AT_HWCAP2), {i8mm}) && !basic_kernels) sets.push_back(Isa::neon_i8mm);
}

#else

void add_vector_sets(std::vector<Isa>& /*sets*/) {}

#endif

}  // namespace

std::vector<Isa> supported_isas() {
  std::vector<Isa> sets = {Isa::scalar};
  add_vector_sets(sets);
  return sets;
}

}  // namespace dunnock::base
