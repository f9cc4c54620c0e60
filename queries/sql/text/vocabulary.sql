-- One row per token of each corpus that has a tokenizer. `raw` is its bytes, which may be part of a character.
-- `bytes` counts them, and is 0 for a special token.
create view vocabulary as
select corpus, id, text, raw, bytes
from stored_vocabularies
