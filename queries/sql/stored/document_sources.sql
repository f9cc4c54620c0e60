-- One row per sample and labelled document of the split that it was drawn from.
create view document_sources as
select distinct samples.sample, doc, source
from stored_samples as samples
join stored_documents as labelled on (labelled.corpus_id, labelled.split) = (samples.corpus_id, samples.origin)
where source is not null
