"""Everything on disk: corpora, counts, loss rows and checkpoints."""
