#pragma once

// A file of kernels includes this before Highway. Their loops are too short to make up for the
// lower clock that AVX-512 brings on some CPUs.
#define HWY_DISABLED_TARGETS (HWY_AVX3 | HWY_AVX3_DL)
