"""From streams of text or tokens to a corpus: tokenise, spool, split, write."""
