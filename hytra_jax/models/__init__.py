"""The networks: the paper's HyTra, the sparse default, and the blocks that they share."""
