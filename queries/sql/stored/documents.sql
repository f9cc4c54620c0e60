-- One row per document. `length` is in tokens.
create view documents as
select corpus, split, doc, length, source
from stored_documents
