#pragma once

// Disables AVX-512. Include it before Highway in every file of SIMD kernels. Their loops are too
// short to make up for the lower clock speed that AVX-512 causes on some CPUs.
#define HWY_DISABLED_TARGETS (HWY_AVX3 | HWY_AVX3_DL)
