"""The networks: the paper's HyTra, the default SparseHyTra, their baselines and their blocks."""
