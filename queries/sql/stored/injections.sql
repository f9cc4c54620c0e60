-- One row per run, step, split and pathway: the RMS of what the memories added at the scored targets.
-- The pathway `embedding` is the token and position embedding, for scale.
create view injections as
select run, step, split, pathway, rms
from stored_injections
