#!/usr/bin/env bash
# Runs a command with the libraries held to AVX2, to measure that path on a CPU that has AVX-512.
export ATEN_CPU_CAPABILITY=avx2 ONEDNN_MAX_CPU_ISA=AVX2 MKL_ENABLE_INSTRUCTIONS=AVX2 CT2_FORCE_CPU_ISA=AVX2
export NUMBA_CPU_NAME=haswell NUMBA_CPU_FEATURES=
exec "$@"
