"""What compiled code is built with: decorators, SIMD types and the kernel cache."""
