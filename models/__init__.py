"""Networks, memories, batches, training and probes. Takes arrays, yields arrays."""
